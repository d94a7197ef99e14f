#pragma once

#include <list>

#include "runtime/host_buffer.h"
#include "runtime/plan.h"

namespace pumice::runtime {

class ResidentTensor;

/// Runs plans: finds the memory of their ports, records commands for it once, and submits them.
class Runner {
 public:
  explicit Runner(Workspace& workspace) : workspace_(workspace), stream_(workspace.allocator.device()) {}

  HostBuffer& host_buffer(ValueRef staging);
  const TensorMemory& host_memory(ValueRef staging, std::int64_t bytes, std::int64_t capacity);
  /// Null if the caller has not asked for it and no plan has used it.
  const HostBuffer* find_host_buffer(ValueRef staging) const;
  std::int64_t staging_bytes() const;

  /// Allocates the staging memory that a plan needs.
  void reserve_staging(const Plan& plan);
  /// `plan` must be loaded. With `timestamps`, the run is recorded afresh and timed.
  void submit(Plan& plan, const VulkanSemaphores& semaphores, const gpu::Timestamps* timestamps = nullptr);
  void wait();
  /// Throws if the caller has yet to wait for a run.
  void require_idle();
  /// Runs on whatever the inputs hold, with scratch memory in place of resident tensors.
  void warm_up(Plan& plan);
  /// Call before destroying a plan.
  void forget(const Plan& plan);

  /// Counts calls of `update_params_buffer`.
  std::int64_t params_version = 0;
  /// Set by `bind_device_tensor`.
  bool bindings_changed = true;

 private:
  enum class Flight : std::uint8_t { Idle, Running, Abandoned };

  struct Recording {
    const Plan* plan = nullptr;
    std::vector<const TensorMemory*> ports;
    /// These tell when a port's memory is gone, and keep its address from being reused.
    std::vector<std::weak_ptr<const TensorMemory>> watchers;
    std::vector<gpu::Commands> commands;
  };

  ResidentTensor* resident_of(const Port& port);
  const TensorMemory& staging_for(const Plan& plan, std::size_t port);
  const TensorMemory& staging_for_run(const Plan& plan, std::size_t port);
  void settle_residents(const Plan& plan);
  void bind_ports(const Plan& plan);
  void check_no_aliasing(const Plan& plan);
  void record_or_replay(Plan& plan, const VulkanSemaphores& semaphores, const gpu::Timestamps* timestamps);
  void keep(Recording recording);

  Workspace& workspace_;
  std::map<ValueRef, HostBuffer> host_buffers_;
  /// The most recently used first.
  std::list<Recording> recordings_;
  /// The memory of each port in the present run.
  std::vector<const TensorMemory*> ports_;
  std::vector<const gpu::Buffer*> readbacks_;
  Flight flight_ = Flight::Idle;
  bool submitted_ = false;
  gpu::Stream stream_;
};

}  // namespace pumice::runtime
