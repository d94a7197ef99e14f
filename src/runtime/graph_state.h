#pragma once

#include <set>

#include "base/fail.h"
#include "runtime/copy_pool.h"
#include "runtime/lowering.h"
#include "runtime/node_functions.h"
#include "runtime/runner.h"
#include "runtime/sizes.h"

namespace pumice::runtime {

/// Runs `body`, and puts the name of the public call in front of any error.
template <typename Body>
decltype(auto) in_call(std::string_view name, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", name, error.what());
  }
}

/// All that a ComputeGraph holds: its program, the sizes that it has been given, and the plans made from
/// those.
class GraphState final : public Environment {
 public:
  GraphState(GraphOptions graph_options, ComputeGraph& graph);
  GraphState(const GraphState&) = delete;
  GraphState& operator=(const GraphState&) = delete;

  // Building (graph_state.cpp)

  /// Runs a public call that adds to the graph. If it throws, whatever it added is taken back.
  template <typename Body>
  decltype(auto) build(std::string_view name, const Body& body) {
    return in_call(name, [&]() -> decltype(auto) {
      require_building();
      const Program::Mark mark = program.mark();
      try {
        return body();
      } catch (...) {
        roll_back(mark);
        throw;
      }
    });
  }
  void add_step(Step step);
  ValueRef add_call(CallStep step);
  /// Call after making a declared tensor an input.
  void redeclare(ValueRef tensor);
  /// Compiles the shader of the last node, and checks it against the node's bindings.
  void compile_last_node();
  Lowering& lowering();

  // Present values (graph_state.cpp)

  const Trace& trace();
  /// Valid until the next call.
  SizesView sizes(ValueRef tensor);
  /// A literal, or the result of an operator, with any symbols in it evaluated.
  ops::Value scalar(ValueRef value);
  TensorFormat format(ValueRef tensor);
  const Device& device();

  // Resizing and running (graph_state_run.cpp)

  void check_new_sizes(ValueRef tensor, SizesView new_sizes) const;
  void resize_input(ValueRef input, SizesView new_sizes);
  void mark_changed() { changed_ = true; }
  /// Throws inside a node's function or a custom operator, and while a run is in flight.
  void require_at_rest();
  void propagate_resize();
  void prepare();
  void prepack();
  void submit(const VulkanSemaphores& semaphores, const gpu::Timestamps* timestamps = nullptr);
  void wait();
  std::span<std::byte> staging_memory(ValueRef staging);
  /// Null before `prepare`.
  const Plan* plan() const { return plan_; }
  Runner& runner();
  GraphStats stats() const;

  GraphOptions options;
  Program program;
  NodeFunctions functions{program};
  CopyPool copies;
  /// The custom operators being expanded, outermost first.
  std::vector<std::string_view> expanding;
  ComputeGraph* owner;

 private:
  struct KeptPlan {
    std::unique_ptr<Plan> plan;
    std::int64_t last_used = 0;
  };

  std::int64_t read(const Source& source) override;
  std::int64_t sizes_version() const override { return sizes_version_; }
  const NodeResults& resize_node(std::size_t node, const NodeView& view) override;
  WorkgroupSize local_size(std::size_t node, const WorkgroupSize& global_size) override;
  const Capabilities& capabilities() override { return device().capabilities(); }

  void require_building() const;
  void roll_back(const Program::Mark& mark);
  /// Drops the lowering if `change` fails part of the way through.
  void change_lowering(FunctionRef<void(Lowering&)> change);
  ValueRef add_result(const ops::Value& value, const TensorFormat& result_format);
  std::unique_ptr<Lowering> lower(Headroom headroom);
  std::string describe_changes();
  std::int64_t read_element(ValueRef input, std::int64_t address);

  void follow_resident_sizes();
  void select_plan();
  void compile(Headroom headroom);
  void load_plan();
  void discard(const Plan* discarded);
  bool has_dynamic_sizes();
  std::int64_t staging_capacity(ValueRef staging, const DeclaredTensor& input) const;

  /// Of the program so far, until a plan takes it over. Made again on demand.
  std::unique_ptr<Lowering> lowering_;
  std::vector<NodeKernel> node_kernels_;
  Sizes queried_sizes_;

  bool prepared_ = false;
  /// A size or SymInt has been set since the last successful `propagate_resize`.
  bool changed_ = false;
  std::int64_t sizes_version_ = 0;
  bool simple_kernels_ = false;
  bool warmed_up_ = false;
  bool outputs_ready_ = false;
  bool running_ = false;
  std::optional<Workspace> workspace_;
  /// The oldest first. The first that fits is used, so that the same sizes keep running the same kernels.
  std::vector<KeptPlan> plans_;
  Plan* plan_ = nullptr;
  std::int64_t selections_ = 0;
  std::set<std::size_t> kernel_hashes_;
  /// Last, so that it waits for the device before anything else goes.
  std::optional<Runner> runner_;
};

}  // namespace pumice::runtime
