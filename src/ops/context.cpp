#include "ops/context.h"

#include <algorithm>

namespace pumice::ops {

Context::Context(ir::Builder& builder, const Operator& entry, std::string_view name, const Schema& schema,
                 Values values, std::span<const DType> result_dtypes)
    : builder_(builder),
      entry_(entry),
      name_(name),
      schema_(schema),
      values_(std::move(values)),
      result_dtypes_(result_dtypes) {}

int Context::spatial_rank() const { return name_.at(name_.find_first_of("123")) - '0'; }

const Value& Context::value(std::string_view name) const {
  const auto parameter = std::ranges::find(schema_, name, &Parameter::name);
  return parameter == schema_.end() ? none_ : values_[parameter - schema_.begin()];
}

std::optional<Tensor> Context::optional_tensor(std::string_view name) const {
  return has(name) ? std::optional(tensor(name)) : std::nullopt;
}

std::vector<Tensor> Context::tensors(std::string_view name) const {
  std::vector<Tensor> list;
  for (const Value& item : std::get<Values>(value(name))) list.push_back(std::get<Tensor>(item));
  return list;
}

Sizes Context::indices(std::string_view name) const {
  if (const auto* single = std::get_if<Index>(&value(name))) return {*single};
  Sizes list;
  if (!has(name)) return list;
  for (const Value& item : std::get<Values>(value(name))) list.push_back(std::get<Index>(item));
  return list;
}

std::vector<std::int64_t> Context::integers(std::string_view name) const {
  std::vector<std::int64_t> list;
  for (const Index& item : indices(name)) list.push_back(specialise(item));
  return list;
}

std::vector<std::int64_t> Context::per_dimension(std::string_view name, int count, std::int64_t least) const {
  // Leaves room for a kernel to add a few of these in 32 bits.
  constexpr std::int64_t kMost = std::int64_t{1} << 28;
  std::vector<std::int64_t> list = integers(name);
  if (list.size() == 1) list.resize(count, list.front());
  require(std::ssize(list) == count, "{} needs 1 or {} values, but has {}", name, count, list.size());
  for (const std::int64_t item : list) {
    require(item >= least && item <= kMost, "{} must be between {} and {}, but is {}", name, least, kMost,
            item);
  }
  return list;
}

int Context::dim(std::string_view name, int rank) const { return wrap_dim(integer(name), rank); }

double Context::real(std::string_view name) const {
  const Value& number = value(name);
  if (const auto* index = std::get_if<Index>(&number)) return static_cast<double>(specialise(*index));
  if (const auto* truth = std::get_if<bool>(&number)) return *truth ? 1 : 0;
  return std::get<double>(number);
}

bool Context::flag(std::string_view name) const { return has(name) && std::get<bool>(value(name)); }

std::string_view Context::text(std::string_view name) const {
  return has(name) ? std::get<std::string>(value(name)) : std::string_view();
}

std::optional<DType> Context::recorded_dtype(std::size_t result) const {
  return result < result_dtypes_.size() ? std::optional(result_dtypes_[result]) : std::nullopt;
}

DType Context::dtype(std::string_view name, DType fallback, std::size_t result) const {
  return has(name) ? std::get<DType>(value(name)) : recorded_dtype(result).value_or(fallback);
}

void Context::mutate(std::string_view name, const Tensor& value) {
  mutations_.emplace_back(std::ranges::find(schema_, name, &Parameter::name) - schema_.begin(), value);
}

std::string Context::describe(const Sizes& sizes) const {
  std::string text;
  for (const Index& size : sizes) text += (text.empty() ? "" : ", ") + std::to_string(hint(size));
  return "(" + text + ")";
}

int wrap_dim(std::int64_t dim, int rank) {
  const int count = std::max(rank, 1);
  require(dim >= -count && dim < count, "dimension {} is out of range for rank {}", dim, rank);
  return static_cast<int>(dim < 0 ? dim + count : dim);
}

}  // namespace pumice::ops
