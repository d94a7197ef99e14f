#include "runtime/plan.h"

#include <algorithm>

#include "base/fail.h"
#include "runtime/command_split.h"

namespace pumice::runtime {

Plan::Plan(Trace trace, passes::Schedule schedule, Workspace& workspace,
           std::span<const NodeKernel> node_kernels)
    : trace_(std::move(trace)),
      schedule_(std::move(schedule)),
      workspace_(workspace),
      matcher_(trace_, schedule_.graph.symbols.guards()),
      weights_(schedule_, workspace, kernels_),
      parameters_(workspace.allocator.device().capabilities().binding_alignment) {
  const Device& device = workspace.allocator.device();
  std::vector<Work> work;
  for (const std::vector<passes::Dispatch>& level : schedule_.levels) {
    for (const passes::Dispatch& dispatch : level) {
      add_launch(dispatch, &dispatch == level.data(), node_kernels);
      work.push_back(largest_work(dispatch, schedule_.graph));
    }
  }
  kernels_.start(device);
  segment_ends_ = split_into_commands(work, workspace.options, device.capabilities());

  for (const Port& port : trace_.ports) {
    value_ports_[port.value] = tensor_ports_[port.tensor.id] = port_sizes_.size();
    port_sizes_.emplace_back(port.tensor.sizes.size());
    for (const ir::Index& size : port.tensor.sizes) port_slots_.push_back(port_evaluator_.add(size));
  }
  evaluate_port_sizes();
}

void Plan::add_launch(const passes::Dispatch& dispatch, bool starts_level,
                      std::span<const NodeKernel> node_kernels) {
  Launch launch{&dispatch, starts_level};
  if (dispatch.custom) {
    launch.node = &trace_.launches.at(static_cast<std::size_t>(*dispatch.custom));
    if (dispatch.bindings.size() != launch.node->accesses) {
      fail(ErrorKind::Unsupported, "node '{}' uses a tensor that is larger than a binding on this device",
           workspace_.program.nodes[launch.node->node].definition.name);
    }
    launch.pipeline = node_kernels[launch.node->node].pipeline;
    launch.push_constants = node_kernels[launch.node->node].push_constants;
    for (const ParameterBlock& block : launch.node->params) {
      launch.parameters.push_back(block.bytes == ValueRef{}
                                      ? parameters_.add(block.integers)
                                      : parameters_.add(block.bytes, workspace_.program));
    }
  } else {
    kernels_.add(dispatch);
    if (!dispatch.parameters.empty()) launch.parameters.push_back(parameters_.add(dispatch.parameters));
  }

  const std::array<ir::Index, 3>& groups = launch.node != nullptr ? launch.node->groups : dispatch.groups;
  if (std::ranges::all_of(groups, &ir::Index::is_constant)) {
    std::ranges::transform(groups, launch.groups.begin(), [](const ir::Index& count) {
      return static_cast<std::uint32_t>(count.constant_term());
    });
  } else {
    launch.indirect_groups = parameters_.add(groups);
  }
  launches_.push_back(std::move(launch));
}

bool Plan::match(Environment& environment) {
  if (!matcher_.match(trace_, environment)) return false;
  evaluate_port_sizes();
  parameters_stale_ = true;
  return true;
}

void Plan::evaluate_port_sizes() {
  port_evaluator_.run(trace_.symbols);
  auto slot = port_slots_.begin();
  for (Sizes& sizes : port_sizes_) {
    for (std::int64_t& size : sizes) size = port_evaluator_[*slot++];
  }
}

std::int64_t Plan::port_capacity(std::size_t port) const {
  const ir::Tensor& tensor = trace_.ports[port].tensor;
  return bytes_of(schedule_.placements[static_cast<std::size_t>(tensor.id)], tensor.dtype);
}

std::optional<std::size_t> Plan::port_of(ValueRef value) const {
  const auto found = value_ports_.find(value);
  return found == value_ports_.end() ? std::nullopt : std::optional(found->second);
}

void Plan::allocate_activations() {
  arenas_.clear();
  for (const std::int64_t bytes : schedule_.arena_bytes) arenas_.push_back(workspace_.arena(bytes, arenas_));
  activations_.assign(schedule_.placements.size(), nullptr);
  for (std::size_t tensor = 0; tensor < activations_.size(); ++tensor) {
    const passes::Placement& placement = schedule_.placements[tensor];
    const ir::TensorInfo& info = schedule_.graph.tensors[tensor];
    if (info.role != ir::Role::Intermediate || placement.reuses_image) continue;
    if (placement.image_extent[0] != 0) {
      activations_[tensor] = workspace_.allocator.tensor(placement, info);
    } else if (!placement.pieces.empty()) {
      const auto memory = std::make_shared<TensorMemory>();
      for (const passes::Placement::Piece& piece : placement.pieces) {
        memory->pieces.push_back(
            arenas_.at(static_cast<std::size_t>(piece.arena))->slice(piece.offset, piece.bytes));
      }
      activations_[tensor] = memory;
    }
  }
}

void Plan::load() {
  if (loaded_) return;
  allocate_activations();
  parameters_.allocate(workspace_.allocator);
  weights_.load();
  kernels_.wait(workspace_.options);
  for (Launch& launch : launches_) {
    if (launch.node == nullptr) launch.pipeline = kernels_.get(*launch.dispatch);
  }
  loaded_ = true;
}

void Plan::update_parameters(std::int64_t params_version) {
  if (std::exchange(parameters_stale_, false)) parameters_.update(trace_.symbols);
  if (std::exchange(params_version_, params_version) != params_version)
    parameters_.copy_params(workspace_.program);
}

std::int64_t Plan::barrier_count() const {
  return std::max<std::int64_t>(std::ranges::count_if(launches_, &Launch::starts_level) - 1, 0);
}

std::int64_t Plan::own_bytes() const {
  std::int64_t total = loaded_ ? parameters_.bytes() : 0;
  for (const SharedMemory& memory : activations_) {
    if (memory && memory->image) total += memory->bytes();
  }
  return total;
}

void Plan::collect_weights(std::set<const TensorMemory*>& weights) const {
  for (ir::TensorId tensor = 0; tensor < std::ssize(schedule_.placements); ++tensor) {
    if (const TensorMemory* memory = weights_.memory(tensor)) weights.insert(memory);
  }
}

std::vector<gpu::Binding> Plan::bindings_of(const Launch& launch,
                                            std::span<const TensorMemory* const> ports) const {
  const auto bind = [&](const kernels::Binding& binding) {
    const TensorMemory* memory = weights_.memory(binding.tensor);
    const ir::TensorId owner =
        schedule_.placements[static_cast<std::size_t>(binding.tensor)].reuses_image.value_or(binding.tensor);
    if (memory == nullptr) memory = activations_[static_cast<std::size_t>(owner)].get();
    if (const auto port = tensor_ports_.find(binding.tensor); port != tensor_ports_.end())
      memory = ports[port->second];
    return binding_for(memory, binding.piece, workspace_.placeholder);
  };
  std::vector<gpu::Binding> bindings;
  if (launch.node != nullptr) {
    for (const std::size_t argument : launch.node->arguments)
      bindings.push_back(bind(launch.dispatch->bindings[argument]));
    for (const ParameterTable::Range& range : launch.parameters)
      bindings.emplace_back(parameters_.slice(range));
    return bindings;
  }
  bindings.assign(kernels::kFirstTensorBinding, workspace_.placeholder);
  bindings[kernels::kStatusBinding] = workspace_.status;
  if (!launch.parameters.empty())
    bindings[kernels::kParameterBinding] = parameters_.slice(launch.parameters[0]);
  for (const kernels::Binding& binding : launch.dispatch->bindings) bindings.push_back(bind(binding));
  return bindings;
}

gpu::Commands Plan::record(std::size_t segment, std::span<const TensorMemory* const> ports,
                           const gpu::Timestamps* timestamps) const {
  gpu::Commands commands(workspace_.allocator.device());
  const std::size_t begin = segment == 0 ? 0 : segment_ends_[segment - 1];
  if (timestamps != nullptr && segment == 0) {
    commands.reset(*timestamps);
    commands.timestamp(*timestamps, 0);
  }
  for (std::size_t index = begin; index < segment_ends_[segment]; ++index) {
    const Launch& launch = launches_[index];
    // The command buffer before this one ended with a barrier.
    if (index > begin && (launch.starts_level || timestamps != nullptr)) commands.kernel_barrier();
    const std::vector<gpu::Binding> bindings = bindings_of(launch, ports);
    if (launch.indirect_groups) {
      commands.dispatch_indirect(launch.pipeline, bindings, parameters_.slice(*launch.indirect_groups),
                                 launch.push_constants);
    } else if (std::ranges::find(launch.groups, 0U) == launch.groups.end()) {
      commands.dispatch(launch.pipeline, bindings, launch.groups, launch.push_constants);
    }
    if (timestamps != nullptr) commands.timestamp(*timestamps, static_cast<int>(index) + 1);
  }
  commands.finish();
  return commands;
}

}  // namespace pumice::runtime
