#include "formats/data_dependent.h"

#include <algorithm>

#include "formats/operator_names.h"

namespace pumice::formats {
namespace {

Slot read_sum(MethodBuilder& builder, Slot tensor) {
  return builder.compute(kItemOperator, {builder.compute("aten.sum.default", {tensor}, {DType::Int64, 0})},
                         {});
}

void append_nonzero(MethodBuilder& builder, Slot tensor, Slot result) {
  const Slot mask = builder.compute("aten.ne.Scalar", {tensor, builder.integer(0)},
                                    {DType::Bool, builder.declared(tensor).rank});
  builder.call({"aten.nonzero_static.default", {mask}, {{"size", read_sum(builder, mask)}}, {result}});
}

/// For each dimension of `mask`, the coordinates of its true elements.
std::vector<Slot> coordinates_of(MethodBuilder& builder, Slot mask) {
  const Slot table = builder.tensor(DType::Int64, 2);
  append_nonzero(builder, mask, table);
  std::vector<Slot> columns;
  for (std::int64_t dim = 0; std::cmp_less(dim, builder.declared(mask).rank); ++dim) {
    columns.push_back(builder.compute("aten.select_copy.int",
                                      {table, builder.integer(1), builder.integer(dim)}, {DType::Int64, 1}));
  }
  return columns;
}

void append_masked_select(MethodBuilder& builder, Slot tensor, Slot mask, Slot result) {
  const std::size_t rank = std::max(builder.declared(tensor).rank, builder.declared(mask).rank);
  const std::optional<DType> dtype = builder.declared(tensor).dtype;
  const Slot wide_tensor = builder.add(Variable{dtype, rank});
  const Slot wide_mask = builder.tensor(DType::Bool, rank);
  builder.call(
      {"aten.broadcast_tensors.default", {builder.list({tensor, mask})}, {}, {wide_tensor, wide_mask}});
  const Slot flat = builder.list({builder.integer(-1)});
  const Slot flat_tensor = builder.compute("aten.view_copy.default", {wide_tensor, flat}, {dtype, 1});
  const Slot flat_mask = builder.compute("aten.view_copy.default", {wide_mask, flat}, {DType::Bool, 1});
  builder.call({"aten.index.Tensor", {flat_tensor, builder.list({flat_mask})}, {}, {result}});
}

bool is_mask(const MethodBuilder& builder, Slot index) {
  const Variable declared = builder.declared(index);
  return (declared.dtype == DType::Bool || declared.dtype == DType::UInt8) && declared.rank > 0;
}

/// Replaces each mask in a list of indices with its coordinates.
void expand_masks(MethodBuilder& builder, Slot& indices) {
  const auto* list = std::get_if<List>(&builder[indices]);
  if (list == nullptr) return;
  std::vector<Slot> expanded;
  for (const Slot index : std::vector(list->items)) {
    const std::vector<Slot> parts =
        is_mask(builder, index) ? coordinates_of(builder, index) : std::vector{index};
    expanded.insert(expanded.end(), parts.begin(), parts.end());
  }
  indices = builder.list(std::move(expanded));
}

/// `x[mask] = scalar` is a selection, which needs no count.
bool is_masked_fill(MethodBuilder& builder, const Call& call) {
  const auto* list = std::get_if<List>(&builder[call.arguments[1]]);
  return list != nullptr && builder.declared(call.arguments[2]).rank == 0 &&
         std::ranges::count_if(list->items, [](Slot index) { return index != kNone; }) == 1;
}

}  // namespace

bool is_split_by_readers(std::string_view name) {
  const std::string_view stem = stem_of(name);
  return stem == "nonzero" || stem == "argwhere" || stem == "nonzero_numpy" || stem == "masked_select" ||
         stem == "item" || stem == "et_vk.select_as_symint";
}

bool split_data_dependent(MethodBuilder& builder, Call& call) {
  const std::string_view stem = stem_of(call.name);
  std::vector<Slot>& arguments = call.arguments;
  const auto has = [&](std::size_t argument_count, std::size_t result_count = 1) {
    return arguments.size() == argument_count && call.results.size() == result_count;
  };

  if ((stem == "item" || stem == "_local_scalar_dense") && has(1)) {
    call.name = kItemOperator;
  } else if (stem == "et_vk.select_as_symint" && has(3)) {
    arguments = {builder.compute("aten.select_copy.int", arguments, {builder.declared(arguments[0]).dtype})};
    call.name = kItemOperator;
  } else if ((stem == "nonzero" || stem == "argwhere") && has(1)) {
    append_nonzero(builder, arguments[0], call.results[0]);
    return true;
  } else if ((stem == "nonzero_numpy" || stem == "where") && arguments.size() == 1 &&
             has(1, builder.declared(arguments[0]).rank)) {
    const std::vector<Slot> columns = coordinates_of(builder, arguments[0]);
    for (std::size_t dim = 0; dim < columns.size(); ++dim) builder.move(columns[dim], call.results[dim]);
    return true;
  } else if (stem == "masked_select" && has(2)) {
    append_masked_select(builder, arguments[0], arguments[1], call.results[0]);
    return true;
  } else if ((stem == "index" && has(2)) || ((stem == "index_put" || stem == "index_put_") &&
                                             arguments.size() >= 3 && !is_masked_fill(builder, call))) {
    expand_masks(builder, arguments[1]);
  } else if (stem == "repeat_interleave" && call.keywords.empty() &&
             (has(1) || (has(2) && arguments[1] == kNone))) {
    arguments.resize(1);
    call.keywords = {{"output_size", read_sum(builder, arguments[0])}};
  }
  return false;
}

}  // namespace pumice::formats
