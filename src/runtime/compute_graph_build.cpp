// The members of ComputeGraph that add to it.

#include <algorithm>

#include "runtime/custom_operators.h"
#include "runtime/graph_state.h"
#include "runtime/overloaded.h"
#include "runtime/resident_tensor.h"

namespace pumice {
namespace runtime {
namespace {

ValueRef declare(GraphState& state, Value value) {
  const ValueRef ref = state.program.add(std::move(value));
  state.add_step(DeclareStep{ref});
  return ref;
}

DeclaredTensor describe_tensor(const Sizes& sizes, DType dtype, const TensorOptions& options) {
  check_options(sizes, options);
  DeclaredTensor tensor{.sizes = sizes, .dtype = dtype, .options = options, .accepted_sizes = sizes};
  tensor.varies.resize(sizes.size());
  for (const int dim : options.dynamic_dims) tensor.varies[checked_dim(dim, sizes.size())] = true;
  return tensor;
}

ValueRef add_argument(Program& program, const Argument& argument) {
  const auto add_list = [&](const Argument::List& items) {
    List list;
    for (const Argument& item : items) list.items.push_back(add_argument(program, item));
    const auto all_are = [&](ValueType type) {
      return std::ranges::all_of(list.items, [&](ValueRef item) {
        return program.find<Literal>(item) && program.type_of(item) == type;
      });
    };
    if (all_are(ValueType::Bool)) list.type = ValueType::BoolList;
    if (all_are(ValueType::Double)) list.type = ValueType::DoubleList;
    if (all_are(ValueType::Int)) list.type = ValueType::IntList;
    return program.add(std::move(list));
  };
  return std::visit(Overloaded{[&](ValueRef ref) { return program.checked(ref); },
                               [&](std::int64_t number) { return program.add(Literal{ir::Index(number)}); },
                               add_list, [&](const auto& other) { return program.add(Literal{other}); }},
                    argument.get());
}

ValueRef expand_custom_operator(GraphState& state, const CustomOperators::value_type& entry,
                                const std::vector<Argument>& arguments, const CallOptions& options) {
  OperatorCall call{entry.first, {}, {}, options.result_dtypes};
  for (const Argument& argument : arguments) call.arguments.push_back(add_argument(state.program, argument));
  for (const auto& [name, argument] : options.keywords)
    call.keywords[name] = add_argument(state.program, argument);
  state.expanding.push_back(entry.first);
  try {
    const ValueRef result =
        in_call(entry.first, [&] { return state.program.checked(entry.second(*state.owner, call)); });
    state.expanding.pop_back();
    return result;
  } catch (...) {
    state.expanding.pop_back();
    throw;
  }
}

ValueRef add_view(GraphState& state, ViewStep step) {
  step.view = state.program.add(Computed{ValueType::Tensor, state.program.dtype_of(step.base),
                                         state.program.requested_format(step.base)});
  state.add_step(step);
  return step.view;
}

void require_view(GraphState& state, ValueRef view) {
  state.program.require_tensor(view);
  if (!state.lowering().is_view(view)) state.program.wrong_type(view, "a view from add_tensor_view");
}

void watch(const Program& program, ValueRef ref, std::vector<ValueRef>& watched) {
  if (const auto* list = program.find<List>(ref)) {
    for (const ValueRef item : list->items) watch(program, item, watched);
  }
  const bool can_change =
      program.type_of(ref) == ValueType::SymInt || (program.is_tensor(ref) && !program.find<Constant>(ref));
  if (can_change && std::ranges::find(watched, ref) == watched.end()) watched.push_back(ref);
}

void check_node(GraphState& state, const CustomNode& node) {
  Program& program = state.program;
  require(node.glsl.empty() != node.spirv.empty(), "node '{}' needs either glsl or spirv", node.name);
  require(!node.local_size || std::ranges::min(*node.local_size) > 0,
          "node '{}': local_size must be positive", node.name);
  const auto settle_format = [&](ValueRef tensor) { program.node_formats[tensor] = state.format(tensor); };
  for (const ArgGroup& group : node.args) std::ranges::for_each(group.refs, settle_format);
  for (const ValueRef ref : node.params) {
    const auto* params = program.find<Params>(ref);
    if (params != nullptr && params->tensor != ValueRef{}) settle_format(params->tensor);
    if (params == nullptr && program.type_of(ref) != ValueType::Int &&
        program.type_of(ref) != ValueType::SymInt) {
      program.wrong_type(ref, "a params buffer, an Int or a SymInt");
    }
  }
}

void add_node(GraphState& state, CustomNode definition, bool dispatches) {
  Node node{std::move(definition), dispatches, {}};
  for (const ArgGroup& group : node.definition.args) {
    for (const ValueRef ref : group.refs) watch(state.program, ref, node.watched);
  }
  for (const ValueRef ref : node.definition.resize_args) watch(state.program, ref, node.watched);
  state.program.nodes.push_back(std::move(node));
  state.add_step(NodeStep{state.program.nodes.size() - 1});
}

ValueRef add_tensor_params(GraphState& state, std::string_view name, Params::Kind kind, ValueRef tensor) {
  return state.build(name, [&] {
    state.program.require_tensor(tensor);
    return state.program.add(Params{kind, tensor});
  });
}

void require_outside_operators(const GraphState& state) {
  require(state.expanding.empty(), "a custom operator cannot add inputs or outputs");
}

ValueRef add_destination(GraphState& state, ValueRef tensor, const DeviceTensor& destination) {
  require_outside_operators(state);
  const DType dtype = state.program.dtype_of(tensor);
  require(dtype == destination.dtype(), "the tensor is {}, but its destination is {}", name_of(dtype),
          name_of(destination.dtype()));
  // An image fixes the rank.
  if (destination.resident()->layout()) {
    require(state.sizes(tensor).size() == destination.sizes().size(),
            "the tensor and its image differ in rank");
  }
  const ValueRef port = state.program.add(Destination{destination});
  state.add_step(OutputStep{tensor, port});
  state.program.outputs.push_back({tensor, {}});
  state.program.destinations.emplace_back(tensor, port);
  return port;
}

}  // namespace
}  // namespace runtime

ComputeGraph::ComputeGraph(GraphOptions options)
    : state_(runtime::in_call(
          "ComputeGraph", [&] { return std::make_unique<runtime::GraphState>(std::move(options), *this); })) {
}

ComputeGraph::ComputeGraph(ComputeGraph&& other) noexcept { *this = std::move(other); }

ComputeGraph& ComputeGraph::operator=(ComputeGraph&& other) noexcept {
  state_ = std::move(other.state_);
  if (state_) state_->owner = this;
  return *this;
}

ComputeGraph::~ComputeGraph() = default;

ValueRef ComputeGraph::add_tensor(const Sizes& sizes, DType dtype, const TensorOptions& options) {
  return state_->build("add_tensor", [&] {
    return runtime::declare(*state_, runtime::describe_tensor(sizes, dtype, options));
  });
}

ValueRef ComputeGraph::add_tensor(const DeviceTensor& tensor, const TensorOptions& options) {
  return state_->build("add_tensor", [&] {
    runtime::DeclaredTensor declared = runtime::describe_tensor(tensor.sizes(), tensor.dtype(), options);
    declared.resident = tensor;
    const ValueRef ref = runtime::declare(*state_, std::move(declared));
    state_->program.resident_inputs.push_back(ref);
    return ref;
  });
}

ValueRef ComputeGraph::add_tensor_like(ValueRef other, const TensorOptions& options) {
  return state_->build("add_tensor_like", [&] {
    const DType dtype = state_->program.dtype_of(other);
    runtime::DeclaredTensor declared = runtime::describe_tensor(sizes_of(other), dtype, options);
    declared.like = other;
    if (options.format == TensorFormat{}) declared.options.format = state_->program.requested_format(other);
    return runtime::declare(*state_, std::move(declared));
  });
}

ValueRef ComputeGraph::add_tensor_view(ValueRef base) {
  return state_->build("add_tensor_view", [&] { return runtime::add_view(*state_, {{}, base}); });
}

ValueRef ComputeGraph::add_tensor_view(ValueRef base, const Sizes& sizes, const std::vector<int>& dim_order,
                                       std::int64_t offset) {
  return state_->build("add_tensor_view", [&] {
    runtime::check_sizes(sizes);
    runtime::check_dim_order(dim_order, sizes.size());
    require(offset >= 0 && offset <= ir::kMaxElements, "offset {} is outside any tensor", offset);
    return runtime::add_view(*state_, {{}, base, runtime::ViewStep::Window{sizes, dim_order, offset}});
  });
}

ValueRef ComputeGraph::add_tensorref(const Sizes& sizes, DType dtype, ConstantData data) {
  return state_->build("add_tensorref", [&] {
    runtime::check_sizes(sizes);
    const std::int64_t bytes = runtime::numel(sizes) * size_of(dtype);
    // A mapped file's span may run on, but a caller's own array of another length is a mistake.
    if (!data.owner && data.strides.empty() && std::ssize(data.bytes) != bytes) {
      fail(ErrorKind::InvalidArgument, "{} {} takes {} bytes, but the data has {}", name_of(dtype),
           runtime::to_string(sizes), bytes, data.bytes.size());
    }
    return runtime::declare(*state_, runtime::Constant{sizes, dtype, runtime::owned(std::move(data))});
  });
}

ValueRef ComputeGraph::add_staging(DType dtype, std::int64_t numel) {
  return state_->build("add_staging", [&] {
    runtime::check_sizes({&numel, 1});
    return runtime::declare(*state_, runtime::Staging{runtime::Staging::Use::CustomNodes, dtype, {}, numel});
  });
}

ValueRef ComputeGraph::add_none() {
  return state_->build("add_none", [&] { return state_->program.add(runtime::Literal{}); });
}

ValueRef ComputeGraph::add_scalar(const Argument& value) {
  return state_->build("add_scalar", [&] {
    const ValueRef ref = runtime::add_argument(state_->program, value);
    constexpr std::array kScalars = {ValueType::Int, ValueType::Double, ValueType::Bool,
                                     ValueType::ScalarType};
    if (std::ranges::find(kScalars, type_of(ref)) == kScalars.end())
      state_->program.wrong_type(ref, "a scalar");
    return ref;
  });
}

ValueRef ComputeGraph::add_scalar_list(const Argument& values) {
  return state_->build("add_scalar_list", [&] {
    const ValueRef ref = runtime::add_argument(state_->program, values);
    if (!state_->program.find<runtime::List>(ref) || type_of(ref) == ValueType::ValueList) {
      state_->program.wrong_type(ref, "a list of scalars of one type");
    }
    return ref;
  });
}

ValueRef ComputeGraph::add_value_list(std::vector<ValueRef> values) {
  return state_->build("add_value_list", [&] {
    return state_->program.add(runtime::List{ValueType::ValueList, std::move(values)});
  });
}

ValueRef ComputeGraph::add_string(std::string value) {
  return state_->build("add_string", [&] { return state_->program.add(runtime::Literal{std::move(value)}); });
}

ValueRef ComputeGraph::add_symint(std::int64_t value, const SymIntOptions& options) {
  return state_->build("add_symint", [&] {
    runtime::check_bounds(value, options);
    return runtime::declare(*state_, runtime::SymInt{value, options});
  });
}

bool ComputeGraph::supports_operator(std::string_view name) const {
  return runtime::find_custom_operator(state_->options.custom_operators, name) != nullptr ||
         ops::is_supported(name);
}

ValueRef ComputeGraph::add_operator(std::string_view name, const std::vector<Argument>& arguments,
                                    const CallOptions& options) {
  return state_->build("add_operator", [&] {
    const auto* custom = runtime::find_custom_operator(state_->options.custom_operators, name);
    // Within its own expansion, a custom operator's name means the built-in one.
    if (custom != nullptr && std::ranges::find(state_->expanding, custom->first) == state_->expanding.end()) {
      return runtime::expand_custom_operator(*state_, *custom, arguments, options);
    }
    return state_->add_call({std::string(name), arguments, options});
  });
}

void ComputeGraph::assign(ValueRef target, ValueRef value) {
  state_->build("assign", [&] { state_->add_step(runtime::AssignStep{target, value}); });
}

void ComputeGraph::add_custom_node(CustomNode node) {
  state_->build("add_custom_node", [&] {
    runtime::check_node(*state_, node);
    runtime::add_node(*state_, std::move(node), true);
    state_->compile_last_node();
  });
}

void ComputeGraph::add_resize_node(ResizeFunction resize, std::vector<ValueRef> resize_args) {
  state_->build("add_resize_node", [&] {
    require(resize != nullptr, "the function is empty");
    runtime::add_node(*state_,
                      {.name = "resize", .resize = std::move(resize), .resize_args = std::move(resize_args)},
                      false);
  });
}

void ComputeGraph::virtual_transpose(ValueRef view, std::int64_t dim0, std::int64_t dim1) {
  state_->build("virtual_transpose", [&] {
    runtime::require_view(*state_, view);
    const auto dim = [&](std::int64_t given) {
      return static_cast<int>(runtime::checked_dim(given, state_->sizes(view).size()));
    };
    state_->add_step(runtime::ViewStep{view, view, runtime::ViewStep::Transpose{dim(dim0), dim(dim1)}});
  });
}

void ComputeGraph::virtual_clone(ValueRef view, ValueRef source) {
  state_->build("virtual_clone", [&] {
    runtime::require_view(*state_, view);
    require(dtype_of(view) == state_->program.dtype_of(source), "the view is {}, but its source is {}",
            name_of(dtype_of(view)), name_of(dtype_of(source)));
    state_->add_step(runtime::ViewStep{view, source});
  });
}

ValueRef ComputeGraph::create_params_buffer(std::span<const std::byte> data) {
  return state_->build("create_params_buffer", [&] {
    const std::int64_t limit = state_->device().capabilities().max_uniform_bytes;
    require(!data.empty() && std::ssize(data) <= limit, "the data has {} bytes, and must have 1 to {}",
            data.size(), limit);
    return state_->program.add(runtime::Params{.bytes = {data.begin(), data.end()}});
  });
}

ValueRef ComputeGraph::sizes_ubo(ValueRef tensor) {
  return runtime::add_tensor_params(*state_, "sizes_ubo", runtime::Params::Kind::Sizes, tensor);
}

ValueRef ComputeGraph::strides_ubo(ValueRef tensor) {
  return runtime::add_tensor_params(*state_, "strides_ubo", runtime::Params::Kind::Strides, tensor);
}

ValueRef ComputeGraph::numel_ubo(ValueRef tensor) {
  return runtime::add_tensor_params(*state_, "numel_ubo", runtime::Params::Kind::Numel, tensor);
}

ValueRef ComputeGraph::logical_limits_ubo(ValueRef tensor) {
  return runtime::add_tensor_params(*state_, "logical_limits_ubo", runtime::Params::Kind::Limits, tensor);
}

ValueRef ComputeGraph::set_input_tensor(ValueRef tensor, bool use_staging) {
  return state_->build("set_input_tensor", [&] {
    runtime::require_outside_operators(*state_);
    runtime::Program& program = state_->program;
    auto* declared = program.find<runtime::DeclaredTensor>(tensor);
    if (declared == nullptr) program.wrong_type(tensor, "a tensor from add_tensor");
    if (!declared->resident) {
      if (std::get<ir::Tensor>(state_->trace()[tensor].value).id >= 0) {
        fail(ErrorKind::InvalidArgument, "{} already has a value", program.describe(tensor));
      }
      if (use_staging) {
        declared->staging =
            program.add(runtime::Staging{runtime::Staging::Use::Input, declared->dtype, tensor});
      } else {
        declared->resident.emplace(declared->sizes, declared->dtype);
        program.resident_inputs.push_back(tensor);
      }
      try {
        state_->redeclare(tensor);
      } catch (...) {
        declared->staging = {};
        declared->resident.reset();
        throw;
      }
    }
    program.inputs.push_back({tensor, declared->staging});
    return declared->resident ? tensor : declared->staging;
  });
}

IOValueRef ComputeGraph::add_input_tensor(const Sizes& sizes, DType dtype, const TensorOptions& options) {
  return state_->build("add_input_tensor", [&] {
    const ValueRef tensor = runtime::declare(*state_, runtime::describe_tensor(sizes, dtype, options));
    return IOValueRef{tensor, set_input_tensor(tensor)};
  });
}

ValueRef ComputeGraph::set_output_tensor(ValueRef tensor, bool use_staging) {
  return state_->build("set_output_tensor", [&] {
    runtime::require_outside_operators(*state_);
    const DType dtype = state_->program.dtype_of(tensor);
    if (!use_staging) {
      runtime::add_destination(*state_, tensor, DeviceTensor(sizes_of(tensor), dtype));
      return tensor;
    }
    const ValueRef staging =
        state_->program.add(runtime::Staging{runtime::Staging::Use::Output, dtype, tensor});
    state_->add_step(runtime::OutputStep{tensor, staging});
    state_->program.outputs.push_back({tensor, staging});
    return staging;
  });
}

ValueRef ComputeGraph::set_output_tensor(ValueRef tensor, const DeviceTensor& destination) {
  return state_->build("set_output_tensor",
                       [&] { return runtime::add_destination(*state_, tensor, destination); });
}

void ComputeGraph::set_val_as_input(ValueRef value) {
  state_->build("set_val_as_input", [&] {
    runtime::require_outside_operators(*state_);
    state_->program.inputs.push_back({state_->program.checked(value), {}});
  });
}

void ComputeGraph::set_val_as_output(ValueRef value) {
  state_->build("set_val_as_output", [&] {
    runtime::require_outside_operators(*state_);
    state_->program.outputs.push_back({state_->program.checked(value), {}});
  });
}

}  // namespace pumice
