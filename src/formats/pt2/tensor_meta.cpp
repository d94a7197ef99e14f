#include "formats/pt2/tensor_meta.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "formats/limits.h"
#include "formats/scalar_types.h"
#include "formats/tensor_data.h"

namespace pumice::formats {
namespace {

/// Keeps the arithmetic on sizes far from overflow.
constexpr std::int64_t kLargestCoefficient = std::int64_t{1} << 20;

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<SizeRule> combine(SizeRule left, SizeRule right, bool is_sum) {
  if (left.symbol.empty()) std::swap(left, right);
  if (!right.symbol.empty()) return std::nullopt;
  left.scale *= is_sum ? 1 : right.offset;
  left.offset = is_sum ? left.offset + right.offset : left.offset * right.offset;
  return left;
}

/// Reads a size as SymPy's `srepr` prints it, if it is linear in one symbol: only such sizes can be those of
/// inputs.
std::optional<SizeRule> parse_linear(std::string_view& text, int depth) {
  std::optional<SizeRule> rule;
  if (consume(text, "Integer(")) {
    rule = SizeRule{.scale = 0};
    std::from_chars(text.data(), text.data() + text.size(), rule->offset);
  } else if (consume(text, "Symbol('")) {
    rule = SizeRule{.symbol = std::string(text.substr(0, text.find('\'')))};
  } else if (const bool is_sum = consume(text, "Add(");
             (is_sum || consume(text, "Mul(")) && depth < kMaxNesting) {
    rule = parse_linear(text, depth + 1);
    while (rule && consume(text, ", ")) {
      const std::optional<SizeRule> operand = parse_linear(text, depth + 1);
      rule = operand ? combine(*rule, *operand, is_sum) : std::nullopt;
      if (rule && std::max(std::abs(rule->scale), std::abs(rule->offset)) > kLargestCoefficient)
        return std::nullopt;
    }
  }
  const std::size_t end = text.find(')');
  if (!rule || end == std::string_view::npos || rule->offset > kLargestCoefficient ||
      rule->offset < -kLargestCoefficient) {
    return std::nullopt;
  }
  text.remove_prefix(end + 1);
  return rule;
}

std::pair<std::int64_t, std::int64_t> range_of(const SizeRule& rule, const Json& range_constraints) {
  const Json* range = optional_member(range_constraints, rule.symbol);
  const auto bound = [&](std::string_view key, std::int64_t otherwise) {
    const Json* limit = range != nullptr ? optional_member(*range, key) : nullptr;
    const std::int64_t symbol = limit != nullptr ? integer_of(*limit) : -1;
    return symbol < 0 || symbol > kMaxTensorBytes ? otherwise : rule.scale * symbol + rule.offset;
  };
  // Export assumes that a symbol is at least 2 while tracing, and lets it be 0 or 1 afterwards.
  const std::int64_t least = bound("min_val", 0);
  return {least > 2 * rule.scale + rule.offset ? least : std::max<std::int64_t>(rule.offset, 0),
          bound("max_val", kUnbounded)};
}

/// The value that a size or stride had during export, if it had one.
std::optional<std::int64_t> example_of(const Json& item) {
  const Tagged integer(item);
  if (integer.tag == "as_int") return integer_of(integer.value);
  const Json* hint = optional_member(integer.value, "hint");
  return hint != nullptr ? std::optional(integer_of(Tagged(*hint).value)) : std::nullopt;
}

}  // namespace

std::optional<std::vector<int>> dense_dim_order(const Json& meta) {
  Sizes sizes;
  Sizes strides;
  for (const Json& size : items_of(meta.at("sizes"))) sizes.push_back(example_of(size).value_or(0));
  for (const Json& stride : items_of(meta.at("strides"))) strides.push_back(example_of(stride).value_or(0));
  byte_extent(sizes, strides, DType::UInt8);
  if (strides.size() != sizes.size() || example_of(meta.at("storage_offset")) != 0) return std::nullopt;
  std::vector<int> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int dim) { return strides[static_cast<std::size_t>(dim)]; });
  const Sizes dense = strides_in_order(sizes, order);
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] > 1 && strides[dim] != dense[dim]) return std::nullopt;
  }
  return order;
}

DType dtype_from_pt2(const Json& code, ProgramBuilder& program) {
  const std::int64_t number = std::clamp<std::int64_t>(integer_of(code), 0, 1000);
  const std::int64_t scalar_type = number == 13                   ? 15  // bfloat16
                                   : number >= 29 && number <= 33 ? 23  // float8
                                   : number == 34 || number == 35 ? 28  // uint32 and uint64
                                                                  : number - 1;
  return dtype_from_scalar_type(scalar_type, program);
}

Sizes fixed_integers(const Json& list) {
  Sizes integers;
  for (const Json& item : items_of(list)) integers.push_back(integer_of(item.at("as_int")));
  return integers;
}

MethodInput describe_tensor_meta(const Json& meta, const Json& range_constraints, ProgramBuilder& program) {
  MethodInput tensor;
  ValueInfo& info = tensor.info;
  info.kind = ValueInfo::Kind::Tensor;
  info.dtype = dtype_from_pt2(meta.at("dtype"), program);
  for (const Json& item : items_of(meta.at("sizes"))) {
    const Tagged size(item);
    std::pair<std::int64_t, std::int64_t> range = {0, kUnbounded};
    if (size.tag == "as_int") {
      range.first = range.second = integer_of(size.value);
    } else {
      std::string_view text = string_of(size.value.at("expr_str"));
      program.spend(text.size() / 8);
      if (auto rule = parse_linear(text, 0); rule && rule->scale > 0) {
        rule->dim = info.max_sizes.size();
        range = range_of(*rule, range_constraints);
        tensor.rules.push_back(*std::move(rule));
      }
    }
    check(range.first <= range.second, "a size has the empty range {} to {}", range.first, range.second);
    info.min_sizes.push_back(range.first);
    info.max_sizes.push_back(range.second);
    info.example_sizes.push_back(example_of(item).value_or(range.first));
  }
  program.spend(1 + info.example_sizes.size());
  byte_count(info.example_sizes, info.dtype);
  return tensor;
}

}  // namespace pumice::formats
