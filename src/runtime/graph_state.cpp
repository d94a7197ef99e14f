#include "runtime/graph_state.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/tensor_format.h"

namespace pumice::runtime {
namespace {

template <typename Integer>
std::int64_t load_integer(const std::byte* address) {
  Integer value{};
  std::memcpy(&value, address, sizeof value);
  return value;
}

std::int64_t load_integer(const std::byte* address, DType dtype) {
  switch (dtype) {
    case DType::Int64: return load_integer<std::int64_t>(address);
    case DType::Int32: return load_integer<std::int32_t>(address);
    case DType::Int16: return load_integer<std::int16_t>(address);
    case DType::Int8: return load_integer<std::int8_t>(address);
    default: return load_integer<std::uint8_t>(address);
  }
}

std::uint32_t bits_of(const ShaderConstant& constant) {
  return std::visit([](auto value) { return std::bit_cast<std::uint32_t>(value); }, constant);
}

}  // namespace

GraphState::GraphState(GraphOptions graph_options, ComputeGraph& graph)
    : options(std::move(graph_options)), owner(&graph) {
  require(options.prepack_initial_threshold_nbytes > 0 && options.prepack_threshold_nbytes > 0,
          "the prepack thresholds must be positive");
  require(options.max_plans > 0, "max_plans must be positive");
  require(!is_packed_int8(options.format.layout),
          "a packed int8 layout is for single tensors, not for a whole graph");
  require(!options.local_size || std::ranges::min(*options.local_size) > 0, "local_size must be positive");
}

void GraphState::require_building() const {
  require(!functions.is_running(), "a resize function cannot add to the graph");
  require(!prepared_, "the graph has been prepared, and cannot grow any more");
}

void GraphState::roll_back(const Program::Mark& mark) {
  if (program.steps.size() != mark.steps) lowering_.reset();
  program.roll_back(mark);
  functions.forget_from(mark.nodes);
  node_kernels_.resize(mark.nodes);
}

Lowering& GraphState::lowering() {
  if (!lowering_) lowering_ = lower(Headroom::Generous);
  return *lowering_;
}

std::unique_ptr<Lowering> GraphState::lower(Headroom headroom) {
  auto fresh = std::make_unique<Lowering>(program, *this, options.format, headroom);
  try {
    for (const Step& step : program.steps) fresh->apply(step);
  } catch (const Error& error) {
    fail(error.kind(), "{}{}", describe_changes(), error.what());
  }
  program.for_each_input([](ValueRef, DeclaredTensor& input) { input.accepted_sizes = input.sizes; });
  return fresh;
}

std::string GraphState::describe_changes() {
  std::string text;
  program.for_each_input([&](ValueRef ref, const DeclaredTensor& input) {
    std::string changes;
    for (std::size_t dim = 0; dim < input.sizes.size(); ++dim) {
      if (input.sizes[dim] == input.accepted_sizes[dim]) continue;
      changes += (changes.empty() ? "dimension " : ", dimension ") + std::to_string(dim) + " was " +
                 std::to_string(input.accepted_sizes[dim]);
    }
    if (changes.empty()) return;
    text += (text.empty() ? "with " : " and ") + program.describe(ref) + " of sizes " +
            to_string(input.sizes) + " (" + changes + ")";
  });
  return text.empty() ? text : text + ": ";
}

void GraphState::change_lowering(FunctionRef<void(Lowering&)> change) {
  Lowering& current = lowering();
  try {
    change(current);
  } catch (...) {
    lowering_.reset();
    throw;
  }
}

void GraphState::add_step(Step step) {
  change_lowering([&](Lowering& current) { current.apply(step); });
  program.steps.push_back(std::move(step));
}

ValueRef GraphState::add_call(CallStep step) {
  Lowering::Outcome outcome = lowering().lower_call(step);
  step.result = add_result(outcome.lowered.result, step.options.format);
  change_lowering([&](Lowering& current) { current.bind_call(step, std::move(outcome)); });
  return std::get<CallStep>(program.steps.emplace_back(std::move(step))).result;
}

ValueRef GraphState::add_result(const ops::Value& value, const TensorFormat& result_format) {
  if (const auto* tensor = std::get_if<ir::Tensor>(&value)) {
    return program.add(Computed{ValueType::Tensor, tensor->dtype, result_format});
  }
  if (const auto* items = std::get_if<std::vector<ops::Value>>(&value)) {
    List list;
    for (const ops::Value& item : *items) list.items.push_back(add_result(item, result_format));
    return program.add(std::move(list));
  }
  if (std::holds_alternative<ir::Index>(value)) return program.add(Computed{ValueType::SymInt});
  if (std::holds_alternative<double>(value)) return program.add(Computed{ValueType::Double});
  if (std::holds_alternative<bool>(value)) return program.add(Computed{ValueType::Bool});
  return std::holds_alternative<std::monostate>(value) ? ValueRef{} : program.add(Literal{value});
}

void GraphState::redeclare(ValueRef tensor) {
  if (lowering_ && !lowering_->is_used(tensor)) {
    change_lowering([&](Lowering& current) { current.apply(DeclareStep{tensor}); });
  } else {
    lowering_.reset();
    lowering();
  }
}

WorkgroupSize GraphState::local_size(std::size_t node, const WorkgroupSize& global_size) {
  node_kernels_.resize(program.nodes.size());
  WorkgroupSize& size = node_kernels_[node].local_size;
  // Chosen once, so that a node has one pipeline for all sizes.
  if (size[0] == 0)
    size = program.nodes[node].definition.local_size.value_or(owner->create_local_wg_size(global_size));
  return size;
}

void GraphState::compile_last_node() {
  const CustomNode& node = program.nodes.back().definition;
  NodeKernel& kernel = node_kernels_.back();
  gpu::Shader shader{node.name, node.glsl, node.spirv, {kernel.local_size.begin(), kernel.local_size.end()}};
  for (const ShaderConstant& constant : node.specialization_constants)
    shader.specialization.push_back(bits_of(constant));
  for (const ShaderConstant& constant : node.push_constants) {
    const auto bytes = std::bit_cast<std::array<std::byte, 4>>(bits_of(constant));
    kernel.push_constants.insert(kernel.push_constants.end(), bytes.begin(), bytes.end());
  }
  kernel.pipeline = gpu::Pipeline(device(), shader);
  if (kernel.pipeline.workgroup() != kernel.local_size) {
    // The shader fixes its own size, which the launch must follow.
    require(!node.local_size, "node '{}': its shader has another workgroup size than local_size", node.name);
    kernel.local_size = kernel.pipeline.workgroup();
    lowering_.reset();
  }

  // A trial recording reports a mismatch now, while the node can still be taken back.
  const gpu::Buffer buffer(device(), capabilities().max_uniform_bytes);
  std::vector<gpu::Binding> bindings;
  for (const ArgGroup& group : node.args) {
    for (const ValueRef ref : group.refs) {
      const StorageType storage = program.node_formats.at(ref).storage;
      if (storage == StorageType::Buffer) {
        bindings.emplace_back(buffer);
        continue;
      }
      const DType texel = kernels::texel_type(program.dtype_of(ref)).value();
      bindings.emplace_back(
          gpu::Image(device(), texel, storage == StorageType::Texture2D ? 2 : 3, {1, 1, 1}));
    }
  }
  bindings.insert(bindings.end(), node.params.size(), buffer);
  gpu::Commands(device()).dispatch(kernel.pipeline, bindings, {1, 1, 1}, kernel.push_constants);
}

const Device& GraphState::device() {
  if (!options.device) options.device = Device::shared();
  return *options.device;
}

const Trace& GraphState::trace() {
  require(!functions.is_running(), "a resize function can ask only for sizes, formats, dtypes and integers");
  return plan_ != nullptr ? plan_->trace() : lowering().trace();
}

SizesView GraphState::sizes(ValueRef tensor) {
  program.require_tensor(tensor);
  if (const auto* constant = program.find<Constant>(tensor)) return constant->sizes;
  if (functions.is_running()) return functions.get(tensor);
  const auto* staging = program.find<Staging>(tensor);
  if (staging != nullptr && staging->use == Staging::Use::Input) return sizes(staging->tensor);
  if (const auto* declared = program.find<DeclaredTensor>(tensor);
      declared != nullptr && declared->is_input()) {
    return declared->resident ? declared->resident->sizes() : declared->sizes;
  }
  if (const auto port = plan_ != nullptr ? plan_->port_of(tensor) : std::nullopt)
    return plan_->port_sizes(*port);
  const Trace& current = trace();
  queried_sizes_.clear();
  for (const ir::Index& size : std::get<ir::Tensor>(current[tensor].value).sizes) {
    queried_sizes_.push_back(current.evaluate(size));
  }
  return queried_sizes_;
}

ops::Value GraphState::scalar(ValueRef value) {
  if (const auto* literal = program.find<Literal>(value)) return literal->value;
  const ValueType type = program.type_of(value);
  if (type == ValueType::SymInt) {
    if (functions.is_running()) return ir::Index(functions.get(value)[0]);
    const auto* symint = program.find<SymInt>(value);
    if (symint != nullptr && !symint->set_by_node) return ir::Index(symint->value);
    return ir::Index(trace().evaluate(std::get<ir::Index>(trace()[value].value)));
  }
  return type == ValueType::Double || type == ValueType::Bool ? trace()[value].value : ops::Value{};
}

TensorFormat GraphState::format(ValueRef tensor) {
  if (const auto settled = program.node_formats.find(tensor); settled != program.node_formats.end()) {
    return settled->second;
  }
  ir::Tensor shape{-1, program.dtype_of(tensor), to_indices(sizes(tensor))};
  if (!functions.is_running()) shape.sizes = std::get<ir::Tensor>(trace()[tensor].value).sizes;
  return resolve_format(program.requested_format(tensor), options.format, shape,
                        [&]() -> const Capabilities& { return capabilities(); });
}

std::int64_t GraphState::read(const Source& source) {
  const auto position = static_cast<std::size_t>(source.position);
  switch (source.kind) {
    case Source::Kind::Dimension: return program.find<DeclaredTensor>({source.owner})->sizes[position];
    case Source::Kind::SymInt: return program.find<SymInt>({source.owner})->value;
    case Source::Kind::Element: return read_element({source.owner}, source.position);
    default: return functions.last_results(static_cast<std::size_t>(source.owner)).flat.at(position);
  }
}

std::int64_t GraphState::read_element(ValueRef input, std::int64_t address) {
  const DeclaredTensor& tensor = *program.find<DeclaredTensor>(input);
  const std::int64_t count = numel(tensor.sizes);
  if (address < 0 || address >= count) return 0;
  const HostBuffer* buffer = runner_ ? runner_->find_host_buffer(tensor.staging) : nullptr;
  if (buffer == nullptr || !buffer->filled) {
    const std::vector<std::int64_t>& examples = tensor.options.example_values;
    return address < std::ssize(examples) ? examples[static_cast<std::size_t>(address)] : 0;
  }
  const int width = size_of(tensor.dtype);
  return load_integer(buffer->find(count * width)->whole.host().data() + address * width, tensor.dtype);
}

const NodeResults& GraphState::resize_node(std::size_t node, const NodeView& view) {
  return functions.call(node, view, *owner);
}

}  // namespace pumice::runtime
