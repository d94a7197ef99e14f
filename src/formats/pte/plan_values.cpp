#include "formats/pte/plan_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "formats/scalar_types.h"
#include "formats/tensor_data.h"

namespace pumice::formats {
namespace {

/// Where the exporter puts the buffers that it was asked to share between methods.
constexpr std::uint32_t kSharedArena = 2;

bool is_external(const wire::PlanTensor& tensor) {
  return tensor.origin() != nullptr && tensor.origin()->is_external();
}

bool has_stored_data(const wire::PlanTensor& tensor) {
  return tensor.data_index() != 0 || is_external(tensor);
}

}  // namespace

PlanValues::PlanValues(PteFile& file, const wire::Plan& plan, MethodBuilder& builder)
    : file_(file), plan_(plan), builder_(builder) {
  builder.program().spend(count_of(plan.values()));
  slots_.resize(count_of(plan.values()));
  written_numbers_.resize(slots_.size());
  for (std::int64_t index = 0; index < std::ssize(slots_); ++index) {
    const wire::PlanTensor* tensor = tensor_at(index);
    if (const auto address = tensor != nullptr ? address_of(*tensor) : std::nullopt) {
      first_value_at_.emplace(*address, index);
    }
  }
}

DType PlanValues::dtype_of(const wire::PlanTensor& tensor) const {
  return dtype_from_scalar_type(tensor.dtype(), builder_.program());
}

Sizes PlanValues::sizes_of(const wire::PlanTensor& tensor) const {
  Sizes sizes = copy_of<std::int64_t>(tensor.sizes(), builder_.program());
  byte_count(sizes, dtype_of(tensor));
  return sizes;
}

std::vector<int> PlanValues::dim_order_of(const wire::PlanTensor& tensor) const {
  std::vector<int> order = copy_of<int>(tensor.dim_order(), builder_.program());
  std::vector<int> row_major(sizes_of(tensor).size());
  std::iota(row_major.begin(), row_major.end(), 0);
  if (order == row_major || order.empty()) return {};
  check(std::ranges::is_permutation(order, row_major),
        "a tensor's dim order is not an order of its dimensions");
  return order;
}

std::optional<PlanValues::Address> PlanValues::address_of(const wire::PlanTensor& tensor) const {
  const wire::Allocation* place = tensor.allocation();
  if (place == nullptr || byte_count(sizes_of(tensor), DType::UInt8) == 0) return std::nullopt;
  return Address{place->arena(), place->offset_high(), place->offset_low()};
}

void PlanValues::expect_write(std::int64_t index) {
  const wire::PlanContent kind = at(index).content_type();
  written_numbers_[static_cast<std::size_t>(index)] =
      kind == wire::PlanContent::Int || kind == wire::PlanContent::Bool || kind == wire::PlanContent::Double;
}

bool PlanValues::has_value(std::int64_t index) const {
  const wire::PlanTensor* tensor = tensor_at(index);
  return slots_[static_cast<std::size_t>(index)] || (tensor != nullptr && has_stored_data(*tensor));
}

Slot PlanValues::read(std::int64_t index) {
  const wire::PlanValue& value = at(index);
  std::vector<std::int64_t> indices;
  if (const wire::Longs* integers = value.content_as_IntList()) {
    indices = copy_of<std::int64_t>(integers->items(), builder_.program());
  } else if (const wire::Indices* tensors = value.content_as_TensorList()) {
    indices = copy_of<std::int64_t>(tensors->items(), builder_.program());
  } else if (const wire::Indices* optionals = value.content_as_OptionalTensorList()) {
    indices = copy_of<std::int64_t>(optionals->items(), builder_.program());
  } else {
    return read_item(index);
  }
  std::vector<Slot> items;
  for (const std::int64_t item : indices) items.push_back(item == -1 ? kNone : read_item(item));
  return builder_.list(std::move(items));
}

Slot PlanValues::read_item(std::int64_t index) {
  const wire::PlanValue& value = at(index);
  std::optional<Slot>& slot = slots_[static_cast<std::size_t>(index)];
  if (slot) return *slot;
  if (const wire::PlanTensor* tensor = value.content_as_Tensor()) return read_tensor(index, *tensor);
  slot = add_literal(builder_, value);
  if (written_numbers_[static_cast<std::size_t>(index)]) {
    const Slot initial = *slot;
    slot = builder_.number();
    prologue_.emplace_back(Move{initial, *slot});
  }
  return *slot;
}

Slot PlanValues::read_tensor(std::int64_t index, const wire::PlanTensor& tensor) {
  std::optional<Slot>& slot = slots_[static_cast<std::size_t>(index)];
  const DType dtype = dtype_of(tensor);
  const Sizes sizes = sizes_of(tensor);
  if (const auto address = address_of(tensor)) {
    if (!last_written_at_.contains(*address)) add_state(first_value_at_.at(*address));
    if (slot) return *slot;
    // Made anew for each use, since the base may have changed, or the last use may be in another branch.
    return builder_.compute(
        "aten.view.default",
        {last_written_at_.at(*address), add_literal_list<std::int64_t>(builder_, tensor.sizes())},
        {dtype, sizes.size()});
  }
  if (byte_count(sizes, dtype) == 0) {
    const bool stands_for_none = dtype == DType::UInt8 && sizes == Sizes{0} &&
                                 tensor.allocation() == nullptr && !has_stored_data(tensor);
    slot = stands_for_none ? kNone : builder_.constant(dtype, sizes, {});
  } else if (has_stored_data(tensor)) {
    slot = add_stored(tensor);
  } else {
    check(tensor.origin() != nullptr, "the program reads its value {} before anything sets it", index);
    add_state(index);
  }
  return *slot;
}

Slot PlanValues::add_stored(const wire::PlanTensor& tensor) {
  check(tensor.storage_offset() == 0, "a tensor has a storage offset");
  const Sizes sizes = sizes_of(tensor);
  const Sizes strides = strides_in_order(sizes, dim_order_of(tensor));
  if (is_external(tensor)) {
    return file_.named_data().add_constant(builder_, view_of(tensor.origin()->name()), dtype_of(tensor),
                                           sizes, strides);
  }
  return builder_.constant(dtype_of(tensor), sizes, file_.data_of(tensor).as_constant(strides));
}

Slot PlanValues::add_state(std::int64_t index) {
  const wire::PlanTensor& tensor = *tensor_at(index);
  const std::optional<Address> address = address_of(tensor);
  Constant initial{dtype_of(tensor), sizes_of(tensor), {}};
  if (has_stored_data(tensor)) {
    if (const auto* stored = std::get_if<Constant>(&builder_[add_stored(tensor)])) initial = *stored;
  }

  std::string shared_as;
  if (!address && tensor.origin() != nullptr) {
    shared_as = view_of(tensor.origin()->name());
    builder_.program().spend(shared_as.size());
  } else if (address && std::get<0>(*address) == kSharedArena) {
    shared_as = fmt::format("@{}:{}", std::get<1>(*address), std::get<2>(*address));
  }
  const PteFile::StateKey key{shared_as, initial.dtype, initial.sizes};
  const auto shared = file_.shared_states().find(key);
  const State state =
      shared != file_.shared_states().end() ? shared->second : builder_.program().add_state(initial);
  if (!shared_as.empty()) file_.shared_states().emplace(key, state);

  const Slot slot = builder_.add(state);
  alias(index, slot);
  return slot;
}

Slot PlanValues::write(std::int64_t index) {
  const wire::PlanTensor* tensor = tensor_at(index);
  std::optional<Slot>& slot = slots_[static_cast<std::size_t>(index)];
  if (tensor == nullptr) {
    if (at(index).content_type() == wire::PlanContent::Null) return kNone;
    if (!slot) slot = builder_.number();
    return *slot;
  }
  alias(index, slot ? *slot : builder_.tensor(dtype_of(*tensor), count_of(tensor->sizes())));
  return *slot;
}

Slot PlanValues::overwrite(std::int64_t index) {
  const wire::PlanTensor* tensor = tensor_at(index);
  const auto address = tensor != nullptr ? address_of(*tensor) : std::nullopt;
  if (!address || slots_[static_cast<std::size_t>(index)]) return read(index);
  if (!last_written_at_.contains(*address)) return add_state(index);
  const Slot slot = write(index);  // The carry of a scan, in memory that other tensors have used.
  builder_.call({"aten.zeros.default",
                 {add_literal_list<std::int64_t>(builder_, tensor->sizes())},
                 {{"dtype", builder_.add(dtype_of(*tensor))}},
                 {slot}});
  return slot;
}

void PlanValues::alias(std::int64_t index, Slot slot) {
  const wire::PlanTensor* tensor = tensor_at(index);
  if (tensor == nullptr) return;
  slots_[static_cast<std::size_t>(index)] = slot;
  if (const auto address = address_of(*tensor)) last_written_at_[*address] = slot;
}

}  // namespace pumice::formats
