// The members of ComputeGraph that describe it.

#include "runtime/graph_state.h"
#include "runtime/reports.h"
#include "runtime/tensor_format.h"

namespace pumice {
namespace runtime {
namespace {

template <typename Kind>
Kind scalar_of(GraphState& state, ValueRef value, std::string_view expected) {
  ops::Value found = state.scalar(value);
  if (!std::holds_alternative<Kind>(found)) state.program.wrong_type(value, expected);
  return std::get<Kind>(std::move(found));
}

std::int64_t integer_of(GraphState& state, ValueRef value) {
  if (state.program.type_of(value) == ValueType::Bool) return scalar_of<bool>(state, value, "a Bool") ? 1 : 0;
  return scalar_of<ir::Index>(state, value, "an integer").constant_term();
}

double number_of(GraphState& state, ValueRef value) {
  const ValueType type = state.program.type_of(value);
  const bool integral = type == ValueType::Int || type == ValueType::SymInt || type == ValueType::Bool;
  return integral ? static_cast<double>(integer_of(state, value))
                  : scalar_of<double>(state, value, "a number");
}

bool bool_of(GraphState& state, ValueRef value) { return scalar_of<bool>(state, value, "a Bool"); }

template <typename Item>
std::vector<Item> items_of(GraphState& state, ValueRef value, Item (*get)(GraphState&, ValueRef)) {
  const auto* list = state.program.find<List>(value);
  if (list == nullptr) state.program.wrong_type(value, "a list");
  std::vector<Item> items;
  for (const ValueRef item : list->items) items.push_back(get(state, item));
  return items;
}

ir::Layout node_layout_of(GraphState& state, ValueRef tensor) {
  const TensorFormat format = state.format(tensor);
  return layout_of(format, static_cast<int>(state.sizes(tensor).size()));
}

WorkgroupSize to_workgroup_size(const std::array<ir::Index, 3>& extent) {
  const auto at = [&](std::size_t axis) { return static_cast<std::uint32_t>(extent[axis].constant_term()); };
  return {at(0), at(1), at(2)};
}

ValueRef root_in(const Trace& trace, ValueRef tensor) {
  return trace[tensor].root == ValueRef{} ? tensor : trace[tensor].root;
}

}  // namespace
}  // namespace runtime

const std::vector<IOValueRef>& ComputeGraph::inputs() const { return state_->program.inputs; }
const std::vector<IOValueRef>& ComputeGraph::outputs() const { return state_->program.outputs; }
const GraphOptions& ComputeGraph::options() const { return state_->options; }
const Device& ComputeGraph::device() { return state_->device(); }
GraphStats ComputeGraph::stats() const { return state_->stats(); }

ValueType ComputeGraph::type_of(ValueRef value) const {
  return runtime::in_call("type_of", [&] { return state_->program.type_of(value); });
}

Sizes ComputeGraph::sizes_of(ValueRef tensor) const {
  const runtime::SizesView sizes = runtime::in_call("sizes_of", [&] { return state_->sizes(tensor); });
  return {sizes.begin(), sizes.end()};
}

std::int64_t ComputeGraph::size_at(std::int64_t dim, ValueRef tensor) const {
  return runtime::in_call("size_at", [&] {
    const runtime::SizesView sizes = state_->sizes(tensor);
    return sizes[runtime::checked_dim(dim, sizes.size())];
  });
}

int ComputeGraph::dim_of(ValueRef tensor) const {
  return runtime::in_call("dim_of", [&] { return static_cast<int>(state_->sizes(tensor).size()); });
}

std::int64_t ComputeGraph::numel_of(ValueRef tensor) const {
  return runtime::in_call("numel_of", [&] { return runtime::numel(state_->sizes(tensor)); });
}

DType ComputeGraph::dtype_of(ValueRef tensor) const {
  return runtime::in_call("dtype_of", [&] { return state_->program.dtype_of(tensor); });
}

TensorFormat ComputeGraph::format_of(ValueRef tensor) const {
  return runtime::in_call("format_of", [&] { return state_->format(tensor); });
}

TensorFormat ComputeGraph::suggested_format(const Sizes& sizes) const {
  return runtime::in_call("suggested_format", [&] {
    runtime::check_sizes(sizes);
    return runtime::resolve_format({}, state_->options.format,
                                   {-1, DType::Float32, runtime::to_indices(sizes)},
                                   [&]() -> const Capabilities& { return state_->device().capabilities(); });
  });
}

Sizes ComputeGraph::strides_of(ValueRef tensor) const {
  return runtime::in_call("strides_of", [&] {
    const ir::Layout layout = runtime::node_layout_of(*state_, tensor);
    return runtime::Trace().evaluate(runtime::strides_of(layout, runtime::to_indices(state_->sizes(tensor))));
  });
}

std::vector<int> ComputeGraph::dim_order_of(ValueRef tensor) const {
  return runtime::in_call("dim_order_of", [&] { return runtime::node_layout_of(*state_, tensor).order; });
}

WorkgroupSize ComputeGraph::logical_limits_of(ValueRef tensor) const {
  return runtime::in_call("logical_limits_of", [&] {
    const TensorFormat format = state_->format(tensor);
    return runtime::to_workgroup_size(
        runtime::logical_limits_of(format, runtime::to_indices(state_->sizes(tensor))));
  });
}

WorkgroupSize ComputeGraph::create_global_wg_size(ValueRef tensor) const {
  return runtime::in_call("create_global_wg_size", [&] {
    const ir::Layout layout = runtime::node_layout_of(*state_, tensor);
    return runtime::to_workgroup_size(runtime::grid_of(layout, runtime::to_indices(state_->sizes(tensor))));
  });
}

WorkgroupSize ComputeGraph::create_local_wg_size(const WorkgroupSize& global_size) const {
  return state_->options.local_size.value_or(runtime::suggest_local_size(global_size));
}

bool ComputeGraph::is_view_of(ValueRef view, ValueRef base) const {
  return runtime::in_call("is_view_of", [&] {
    state_->program.require_tensor(view);
    state_->program.require_tensor(base);
    return view != base && state_->trace()[view].root == runtime::root_in(state_->trace(), base);
  });
}

bool ComputeGraph::is_mutated(ValueRef tensor) const {
  return runtime::in_call("is_mutated", [&] {
    state_->program.require_tensor(tensor);
    return state_->trace()[runtime::root_in(state_->trace(), tensor)].mutated;
  });
}

std::int64_t ComputeGraph::get_int(ValueRef value) const {
  return runtime::in_call("get_int", [&] { return runtime::integer_of(*state_, value); });
}

std::int64_t ComputeGraph::read_symint(ValueRef value) const {
  return runtime::in_call("read_symint", [&] {
    return runtime::scalar_of<ir::Index>(*state_, value, "a SymInt").constant_term();
  });
}

double ComputeGraph::get_double(ValueRef value) const {
  return runtime::in_call("get_double", [&] { return runtime::number_of(*state_, value); });
}

bool ComputeGraph::get_bool(ValueRef value) const {
  return runtime::in_call("get_bool", [&] { return runtime::bool_of(*state_, value); });
}

DType ComputeGraph::get_scalar_type(ValueRef value) const {
  return runtime::in_call("get_scalar_type",
                          [&] { return runtime::scalar_of<DType>(*state_, value, "a dtype"); });
}

std::string ComputeGraph::get_string(ValueRef value) const {
  return runtime::in_call("get_string",
                          [&] { return runtime::scalar_of<std::string>(*state_, value, "a string"); });
}

std::vector<std::int64_t> ComputeGraph::get_int_list(ValueRef value) const {
  return runtime::in_call("get_int_list",
                          [&] { return runtime::items_of(*state_, value, runtime::integer_of); });
}

std::vector<double> ComputeGraph::get_double_list(ValueRef value) const {
  return runtime::in_call("get_double_list",
                          [&] { return runtime::items_of(*state_, value, runtime::number_of); });
}

std::vector<bool> ComputeGraph::get_bool_list(ValueRef value) const {
  return runtime::in_call("get_bool_list",
                          [&] { return runtime::items_of(*state_, value, runtime::bool_of); });
}

std::vector<ValueRef> ComputeGraph::get_value_list(ValueRef value) const {
  return runtime::in_call("get_value_list", [&] {
    return runtime::items_of<ValueRef>(*state_, value,
                                       [](runtime::GraphState&, ValueRef item) { return item; });
  });
}

PlanInfo ComputeGraph::plan_info() {
  return runtime::in_call("plan_info", [&] {
    state_->prepare();
    return runtime::describe_plan(*state_->plan());
  });
}

std::string ComputeGraph::dump() const {
  return runtime::in_call("dump", [&] { return runtime::dump_program(state_->program, state_->trace()); });
}

std::string ComputeGraph::dump_optimized() { return runtime::dump_plan(plan_info()); }

}  // namespace pumice
