#pragma once

#include <set>

#include "runtime/parameter_table.h"
#include "runtime/weight_loader.h"

namespace pumice::runtime {

/// The compiled shader of a custom node.
struct NodeKernel {
  gpu::Pipeline pipeline;
  WorkgroupSize local_size = {};
  std::vector<std::byte> push_constants;
};

/// One lowering of a graph, compiled for the device, with the memory of its weights and activations. It
/// serves all sizes that pass its guards.
class Plan {
 public:
  /// Starts to compile pipelines. `node_kernels` is indexed by node.
  Plan(Trace trace, passes::Schedule schedule, Workspace& workspace,
       std::span<const NodeKernel> node_kernels);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  /// If the plan is valid for the environment as it is now, takes its sizes from there.
  bool match(Environment& environment);
  const Trace& trace() const { return trace_; }
  const passes::Schedule& schedule() const { return schedule_; }
  const KernelSet& kernels() const { return kernels_; }
  /// The present sizes of `trace().ports[port]`, and the most bytes that it can need.
  const Sizes& port_sizes(std::size_t port) const { return port_sizes_[port]; }
  std::int64_t port_capacity(std::size_t port) const;
  /// The port of a Staging, Destination or resident input.
  std::optional<std::size_t> port_of(ValueRef value) const;

  /// Allocates, loads the weights and waits for the pipelines.
  void load();
  bool is_loaded() const { return loaded_; }
  /// Brings the parameter buffer up to date. No run may be in flight.
  void update_parameters(std::int64_t params_version);

  std::size_t dispatch_count() const { return launches_.size(); }
  std::size_t command_buffer_count() const { return segment_ends_.size(); }
  std::int64_t barrier_count() const;
  /// Memory that only this plan holds: textures and parameters.
  std::int64_t own_bytes() const;
  void collect_weights(std::set<const TensorMemory*>& weights) const;

  /// Records one command buffer of a run. `ports` has the memory of each of `trace().ports`. With
  /// `timestamps`, dispatches do not overlap, and the i-th runs from slot i to slot i + 1.
  gpu::Commands record(std::size_t segment, std::span<const TensorMemory* const> ports,
                       const gpu::Timestamps* timestamps = nullptr) const;

 private:
  struct Launch {
    const passes::Dispatch* dispatch = nullptr;
    bool starts_level = false;
    gpu::Pipeline pipeline = {};
    /// A generated kernel has at most one.
    std::vector<ParameterTable::Range> parameters = {};
    gpu::Groups groups = {};
    std::optional<ParameterTable::Range> indirect_groups = {};
    const NodeLaunch* node = nullptr;
    std::vector<std::byte> push_constants = {};
  };

  void add_launch(const passes::Dispatch& dispatch, bool starts_level,
                  std::span<const NodeKernel> node_kernels);
  void evaluate_port_sizes();
  void allocate_activations();
  std::vector<gpu::Binding> bindings_of(const Launch& launch,
                                        std::span<const TensorMemory* const> ports) const;

  Trace trace_;
  passes::Schedule schedule_;
  Workspace& workspace_;
  TraceMatcher matcher_;
  KernelSet kernels_;
  WeightLoader weights_;
  ParameterTable parameters_;
  std::vector<Launch> launches_;
  /// Where each command buffer ends, in `launches_`.
  std::vector<std::size_t> segment_ends_;

  ir::Evaluator port_evaluator_;
  std::vector<int> port_slots_;
  std::vector<Sizes> port_sizes_;
  std::map<ValueRef, std::size_t> value_ports_;
  std::map<ir::TensorId, std::size_t> tensor_ports_;

  bool loaded_ = false;
  std::vector<std::shared_ptr<const gpu::Buffer>> arenas_;
  /// Indexed by tensor id.
  std::vector<SharedMemory> activations_;
  bool parameters_stale_ = true;
  std::int64_t params_version_ = -1;
};

}  // namespace pumice::runtime
