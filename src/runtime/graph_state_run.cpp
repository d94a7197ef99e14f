// The life of a graph after it is built: choosing, compiling and loading plans, and running them.

#include <algorithm>

#include "runtime/graph_state.h"
#include "runtime/resident_tensor.h"
#include "runtime/tensor_format.h"
#include "runtime/tuned_variants.h"

namespace pumice::runtime {
namespace {

/// Staging is made large enough for an input's bounds at once, unless that is more than this.
constexpr double kMostSpeculativeStagingBytes = 256 << 20;

passes::Target target_for(const GraphOptions& options, const Device& device, bool simple_kernels) {
  passes::Target target;
  target.capabilities = device.capabilities();
  target.half_precision = options.precision == Precision::Float16;
  target.optimise = options.optimize;
  target.simple_kernels = simple_kernels;
  target.storage = storage_of(options.format.storage);
  target.axis_map = axes_of(options.format.axis_map);
  if (options.format.layout != MemoryLayout::Automatic)
    target.packed_dim = packed_dim_of(options.format.layout);
  if (const auto& size = options.local_size)
    target.workgroup_size = static_cast<int>((*size)[0] * (*size)[1] * (*size)[2]);
  if (!simple_kernels) {
    target.choose_variant =
        options.choose_variant ? options.choose_variant : prefer_variants(load_tuned_variants(device));
  }
  return target;
}

}  // namespace

Runner& GraphState::runner() {
  if (!workspace_) workspace_.emplace(device(), program, options);
  if (!runner_) runner_.emplace(*workspace_);
  return *runner_;
}

void GraphState::require_at_rest() {
  require(!functions.is_running() && expanding.empty(),
          "not allowed in a resize function or a custom operator");
  if (runner_) runner_->require_idle();
}

void GraphState::check_new_sizes(ValueRef tensor, SizesView new_sizes) const {
  try {
    const auto* declared = program.find<DeclaredTensor>(tensor);
    declared != nullptr ? check_resize(new_sizes, declared->sizes.size(), declared->options)
                        : check_sizes(new_sizes);
  } catch (const Error& error) {
    fail(error.kind(), "{} cannot take sizes {}: {}", program.describe(tensor), to_string(new_sizes),
         error.what());
  }
}

void GraphState::resize_input(ValueRef input, SizesView new_sizes) {
  DeclaredTensor& tensor = *program.find<DeclaredTensor>(input);
  if (std::ranges::equal(new_sizes, tensor.sizes)) return;
  check_new_sizes(input, new_sizes);
  std::ranges::copy(new_sizes, tensor.sizes.begin());
  ++sizes_version_;
  if (runner_ && !tensor.resident) runner_->host_buffer(tensor.staging).filled = false;
  changed_ = true;
}

void GraphState::follow_resident_sizes() {
  for (const ValueRef input : program.resident_inputs)
    resize_input(input, program.device_tensor(input)->sizes());
}

void GraphState::propagate_resize() {
  require_at_rest();
  follow_resident_sizes();
  if (prepared_) {
    select_plan();
  } else if (changed_ || lowering().trace().reads_elements) {
    lowering_ = lower(Headroom::Generous);
    changed_ = false;
  }
}

void GraphState::prepare() {
  require_at_rest();
  follow_resident_sizes();
  if (!prepared_) {
    runner();
    workspace_->index_constants();
    node_kernels_.resize(program.nodes.size());
  }
  select_plan();
  prepared_ = true;
}

void GraphState::select_plan() {
  if (plan_ != nullptr && !changed_ && !plan_->trace().reads_elements) return;
  outputs_ready_ = false;
  auto kept = std::ranges::find_if(plans_, [&](const KeptPlan& each) { return each.plan->match(*this); });
  if (kept != plans_.end()) {
    plan_ = kept->plan.get();
    kept->last_used = ++selections_;
    lowering_.reset();
  } else {
    try {
      compile(Headroom::Generous);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported || !has_dynamic_sizes()) throw;
      compile(Headroom::None);
    }
  }
  changed_ = false;
}

bool GraphState::has_dynamic_sizes() {
  bool found = false;
  program.for_each_input([&](ValueRef, const DeclaredTensor& input) {
    for (std::size_t dim = 0; dim < input.sizes.size(); ++dim) found = found || input.is_dynamic(dim);
  });
  return found;
}

void GraphState::compile(Headroom headroom) {
  report_progress(options, {"compiling", 0, 1});
  const bool up_to_date =
      lowering_ && !changed_ && !lowering_->trace().reads_elements && headroom == Headroom::Generous;
  std::unique_ptr<Lowering> lowered = up_to_date ? std::move(lowering_) : lower(headroom);
  auto [graph, traced] = std::move(*lowered).finish();
  lowered.reset();
  passes::Schedule schedule =
      passes::compile(std::move(graph), target_for(options, device(), simple_kernels_));
  auto made = std::make_unique<Plan>(std::move(traced), std::move(schedule), *workspace_, node_kernels_);

  plan_ = made.get();
  plans_.push_back({std::move(made), ++selections_});
  lowering_.reset();
  runner_->bindings_changed = true;
  ++workspace_->totals.plans;
  for (const auto& [glsl, index] : plan_->kernels().sources())
    kernel_hashes_.insert(std::hash<std::string_view>()(glsl));
  program.for_each_input([](ValueRef, DeclaredTensor& input) {
    for (std::size_t dim = 0; dim < input.sizes.size(); ++dim) input.varies[dim] = input.is_dynamic(dim);
    input.compiled_sizes = input.sizes;
  });
  // Only now, since the new plan has taken what weights it can from the old.
  if (std::ssize(plans_) > options.max_plans)
    discard(std::ranges::min_element(plans_, {}, &KeptPlan::last_used)->plan.get());
}

void GraphState::discard(const Plan* discarded) {
  runner_->forget(*discarded);
  if (plan_ == discarded) plan_ = nullptr;
  std::erase_if(plans_, [&](const KeptPlan& kept) { return kept.plan.get() == discarded; });
}

void GraphState::load_plan() {
  for (Headroom headroom = Headroom::Generous; !plan_->is_loaded();) {
    try {
      plan_->load();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Interrupted) throw;
      const bool try_simpler = plan_->kernels().failed() && !simple_kernels_;
      const bool try_smaller =
          error.kind() == ErrorKind::OutOfMemory && headroom == Headroom::Generous && has_dynamic_sizes();
      discard(plan_);
      if (try_simpler) {
        simple_kernels_ = true;
      } else if (try_smaller) {
        headroom = Headroom::None;
        while (!plans_.empty()) discard(plans_.back().plan.get());
      } else {
        throw;
      }
      compile(headroom);
    }
  }
}

void GraphState::prepack() {
  prepare();
  load_plan();
  runner_->reserve_staging(*plan_);
  if (options.warm_up && !warmed_up_) {
    outputs_ready_ = false;
    runner_->warm_up(*plan_);
    warmed_up_ = true;
  }
}

void GraphState::submit(const VulkanSemaphores& semaphores, const gpu::Timestamps* timestamps) {
  prepare();
  load_plan();
  outputs_ready_ = false;
  runner_->submit(*plan_, semaphores, timestamps);
  running_ = true;
}

void GraphState::wait() {
  if (!std::exchange(running_, false)) return;
  runner_->wait();
  outputs_ready_ = true;
}

std::int64_t GraphState::staging_capacity(ValueRef staging, const DeclaredTensor& input) const {
  if (const auto port = plan_ != nullptr ? plan_->port_of(staging) : std::nullopt)
    return plan_->port_capacity(*port);
  if (input.options.max_sizes.empty()) return 0;
  double bytes = size_of(input.dtype);
  for (std::size_t dim = 0; dim < input.sizes.size(); ++dim) {
    bytes *= static_cast<double>(input.is_dynamic(dim) ? input.options.max_sizes[dim] : input.sizes[dim]);
  }
  return bytes <= kMostSpeculativeStagingBytes ? static_cast<std::int64_t>(bytes) : 0;
}

std::span<std::byte> GraphState::staging_memory(ValueRef staging) {
  require_at_rest();
  const Staging& described = *program.find<Staging>(staging);
  if (described.use == Staging::Use::Output && !outputs_ready_) {
    fail(ErrorKind::InvalidArgument, "there is no result for {} yet: call execute first",
         program.describe(described.tensor));
  }
  const std::int64_t bytes = numel(sizes(staging)) * size_of(described.dtype);
  const bool is_input = described.use == Staging::Use::Input;
  const std::int64_t capacity =
      is_input ? staging_capacity(staging, *program.find<DeclaredTensor>(described.tensor)) : 0;
  const TensorMemory& memory = runner().host_memory(staging, bytes, capacity);
  runner_->host_buffer(staging).filled = true;
  return memory.whole.host().first(static_cast<std::size_t>(bytes));
}

GraphStats GraphState::stats() const {
  if (!runner_) return {};
  GraphStats stats = workspace_->totals;
  if (plan_ != nullptr) {
    stats.dispatches = static_cast<std::int64_t>(plan_->dispatch_count());
    stats.barriers = plan_->barrier_count();
    stats.command_buffers = static_cast<std::int64_t>(plan_->command_buffer_count());
  }
  stats.allocations = workspace_->allocator.count();
  stats.pipelines = std::ssize(kernel_hashes_) + std::ranges::count_if(program.nodes, &Node::dispatches);
  stats.activation_bytes = workspace_->arena_bytes();
  std::set<const TensorMemory*> weights;
  for (const KeptPlan& kept : plans_) {
    stats.activation_bytes += kept.plan->own_bytes();
    stats.live_bytes = std::max(stats.live_bytes, kept.plan->schedule().live_bytes);
    kept.plan->collect_weights(weights);
  }
  for (const TensorMemory* weight : weights) stats.weight_bytes += weight->bytes();
  stats.staging_bytes = runner_->staging_bytes();
  const auto count_state = [&](ValueRef value) {
    const TensorMemory* memory = program.device_tensor(value)->resident()->memory();
    if (memory != nullptr) stats.state_bytes += memory->bytes();
  };
  for (const ValueRef input : program.resident_inputs) count_state(input);
  for (const auto& [tensor, destination] : program.destinations) count_state(destination);
  stats.device_bytes = stats.weight_bytes + stats.activation_bytes + stats.staging_bytes + stats.state_bytes;
  return stats;
}

}  // namespace pumice::runtime
