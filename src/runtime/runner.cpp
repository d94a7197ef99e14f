#include "runtime/runner.h"

#include <algorithm>

#include "base/fail.h"
#include "runtime/resident_tensor.h"
#include "runtime/sizes.h"

namespace pumice::runtime {
namespace {

/// Enough for a swap chain's images, or for loop-carried values that alternate between two tensors.
constexpr std::ptrdiff_t kRecordingsPerPlan = 8;
constexpr double kSecondsBetweenProgress = 0.1;

}  // namespace

HostBuffer& Runner::host_buffer(ValueRef staging) {
  const bool is_input = workspace_.program.find<Staging>(staging)->use == Staging::Use::Input;
  return host_buffers_.try_emplace(staging, is_input ? gpu::Memory::Upload : gpu::Memory::Readback)
      .first->second;
}

const TensorMemory& Runner::host_memory(ValueRef staging, std::int64_t bytes, std::int64_t capacity) {
  HostBuffer& buffer = host_buffer(staging);
  const TensorMemory& memory = buffer.reserve(workspace_.allocator, bytes, capacity);
  if (!buffer.filled && workspace_.program.find<Staging>(staging)->use == Staging::Use::CustomNodes) {
    std::ranges::fill(memory.whole.host(), std::byte{0});
    buffer.filled = true;
  }
  return memory;
}

const HostBuffer* Runner::find_host_buffer(ValueRef staging) const {
  const auto found = host_buffers_.find(staging);
  return found == host_buffers_.end() ? nullptr : &found->second;
}

std::int64_t Runner::staging_bytes() const {
  std::int64_t total = 0;
  for (const auto& [staging, buffer] : host_buffers_) total += buffer.total_bytes();
  return total;
}

ResidentTensor* Runner::resident_of(const Port& port) {
  const DeviceTensor* tensor = workspace_.program.device_tensor(port.value);
  return tensor == nullptr ? nullptr : tensor->resident().get();
}

const TensorMemory& Runner::staging_for(const Plan& plan, std::size_t port) {
  const Port& described = plan.trace().ports[port];
  const std::int64_t bytes = numel(plan.port_sizes(port)) * size_of(described.tensor.dtype);
  return host_memory(described.value, bytes, plan.port_capacity(port));
}

const TensorMemory& Runner::staging_for_run(const Plan& plan, std::size_t port) {
  host_buffer(plan.trace().ports[port].value).set_aside_loans();
  return staging_for(plan, port);
}

void Runner::reserve_staging(const Plan& plan) {
  for (std::size_t port = 0; port < plan.trace().ports.size(); ++port) {
    if (resident_of(plan.trace().ports[port]) == nullptr) staging_for(plan, port);
  }
}

void Runner::settle_residents(const Plan& plan) {
  std::vector<ResidentTensor*> pending;
  std::int64_t bytes = 0;
  for (const Port& port : plan.trace().ports) {
    ResidentTensor* resident = resident_of(port);
    if (resident == nullptr) continue;
    resident->check_device(workspace_.allocator.device());
    if (!port.read || !resident->is_pending() || std::ranges::find(pending, resident) != pending.end())
      continue;
    pending.push_back(resident);
    bytes += round_up(resident->pending_bytes(), 16);
  }
  if (pending.empty()) return;
  Uploader uploader(workspace_.allocator, bytes, {});
  for (ResidentTensor* resident : pending) resident->settle(workspace_.allocator, uploader);
  uploader.finish();
  for (ResidentTensor* resident : pending) resident->settled();
}

void Runner::bind_ports(const Plan& plan) {
  const std::vector<Port>& ports = plan.trace().ports;
  ports_.assign(ports.size(), nullptr);
  readbacks_.clear();
  for (std::size_t index = 0; index < ports.size(); ++index) {
    const Port& port = ports[index];
    const auto* staging = workspace_.program.find<Staging>(port.value);
    if (staging == nullptr) continue;
    ports_[index] = &staging_for_run(plan, index);
    if (staging->use == Staging::Use::CustomNodes) ports_[index]->whole.flush();
    if (port.written) readbacks_.push_back(&ports_[index]->whole);
    if (staging->use == Staging::Use::Input && !host_buffer(port.value).filled &&
        numel(plan.port_sizes(index)) > 0) {
      fail(ErrorKind::InvalidArgument, "{} has no data for sizes {}: call copy_into_staging first",
           workspace_.program.describe(staging->tensor), to_string(plan.port_sizes(index)));
    }
  }

  if (std::exchange(bindings_changed, false)) check_no_aliasing(plan);
  settle_residents(plan);
  for (std::size_t index = 0; index < ports.size(); ++index) {
    ResidentTensor* resident = resident_of(ports[index]);
    if (resident == nullptr) continue;
    if (!ports[index].read) {
      resident->prepare_to_receive(workspace_.allocator, plan.port_sizes(index), plan.port_capacity(index));
    }
    ports_[index] = resident->memory();
  }
}

void Runner::check_no_aliasing(const Plan& plan) {
  const std::vector<Port>& ports = plan.trace().ports;
  for (const Port& written : ports) {
    const ResidentTensor* resident = written.written ? resident_of(written) : nullptr;
    if (resident == nullptr) continue;
    for (const Port& other : ports) {
      if (&other == &written || resident_of(other) != resident) continue;
      bindings_changed = true;
      fail(ErrorKind::InvalidArgument, "{} and {} are the same DeviceTensor, and the graph writes to it",
           workspace_.program.describe(written.value), workspace_.program.describe(other.value));
    }
  }
}

void Runner::keep(Recording recording) {
  for (const TensorMemory* memory : recording.ports) recording.watchers.push_back(memory->weak_from_this());
  const Plan* plan = recording.plan;
  recordings_.push_front(std::move(recording));
  std::ptrdiff_t kept = 0;
  std::erase_if(recordings_, [&](const Recording& each) {
    if (std::ranges::any_of(each.watchers, [](const auto& watcher) { return watcher.expired(); }))
      return true;
    return each.plan == plan && ++kept > kRecordingsPerPlan;
  });
}

void Runner::record_or_replay(Plan& plan, const VulkanSemaphores& semaphores,
                              const gpu::Timestamps* timestamps) {
  plan.update_parameters(params_version);
  const auto found = std::ranges::find_if(recordings_, [&](const Recording& recording) {
    return timestamps == nullptr && recording.plan == &plan && recording.ports == ports_;
  });
  const bool replay = found != recordings_.end();
  if (replay) recordings_.splice(recordings_.begin(), recordings_, found);

  const std::size_t count = plan.command_buffer_count();
  std::vector<gpu::Commands> recorded;
  const auto send = [&](const gpu::Commands& commands, bool first, bool last) {
    VulkanSemaphores used;
    if (first) used.wait = semaphores.wait;
    if (last) used.signal = semaphores.signal;
    stream_.submit(commands, used);
    // If a later step fails, the next call waits for this part.
    flight_ = Flight::Abandoned;
    submitted_ = true;
    ++workspace_.totals.submits;
  };
  for (std::size_t segment = 0; segment < count; ++segment) {
    // The device starts on each command buffer while the next is being recorded.
    if (!replay) recorded.push_back(plan.record(segment, ports_, timestamps));
    send(replay ? found->commands[segment] : recorded.back(), segment == 0, segment + 1 == count);
  }
  if (count == 0 && !(semaphores.wait.empty() && semaphores.signal.empty())) {
    gpu::Commands nothing(workspace_.allocator.device());
    nothing.finish();
    send(nothing, true, true);
  }
  flight_ = Flight::Running;
  if (recorded.empty()) return;
  ++workspace_.totals.recordings;
  if (timestamps == nullptr) keep({&plan, ports_, {}, std::move(recorded)});
}

void Runner::submit(Plan& plan, const VulkanSemaphores& semaphores, const gpu::Timestamps* timestamps) {
  bind_ports(plan);
  record_or_replay(plan, semaphores, timestamps);
  ++workspace_.totals.runs;
}

void Runner::wait() {
  const Flight flight = flight_;
  if (flight == Flight::Idle) return;
  flight_ = Flight::Abandoned;
  if (submitted_) {
    if (workspace_.options.on_progress) {
      while (!stream_.wait_for(kSecondsBetweenProgress))
        report_progress(workspace_.options, {"running", 0, 1});
    } else {
      stream_.wait();
    }
    ++workspace_.totals.waits;
  }
  flight_ = Flight::Idle;
  if (!std::exchange(submitted_, false)) return;
  for (const gpu::Buffer* buffer : readbacks_) buffer->invalidate();
  flight == Flight::Running ? workspace_.check_status() : workspace_.clear_status();
}

void Runner::require_idle() {
  require(flight_ != Flight::Running, "a run is in flight: call wait first");
  wait();
}

void Runner::warm_up(Plan& plan) {
  const std::vector<Port>& ports = plan.trace().ports;
  // Scratch cannot stand in for an image, and the application's own may not be ready for use yet.
  const auto is_image = [&](const Port& port) {
    return resident_of(port) != nullptr && resident_of(port)->layout();
  };
  if (std::ranges::any_of(ports, is_image)) return;

  std::vector<SharedMemory> scratch;
  ports_.clear();
  readbacks_.clear();
  for (std::size_t index = 0; index < ports.size(); ++index) {
    const auto* staging = workspace_.program.find<Staging>(ports[index].value);
    if (staging == nullptr || staging->use == Staging::Use::CustomNodes) {
      ports_.push_back(scratch.emplace_back(workspace_.allocator.pieces(plan.port_capacity(index))).get());
      continue;
    }
    ports_.push_back(&staging_for_run(plan, index));
    if (staging->use == Staging::Use::Input && !host_buffer(ports[index].value).filled) {
      std::ranges::fill(ports_.back()->whole.host(), std::byte{0});
    }
  }
  Uploader zeroing(workspace_.allocator, 0, {});
  for (const SharedMemory& memory : scratch) {
    for (const gpu::Buffer& piece : memory->pieces) zeroing.commands().fill(piece, 0);
  }
  zeroing.finish();
  record_or_replay(plan, {}, nullptr);
  flight_ = Flight::Abandoned;  // Made-up inputs may hold any index.
  wait();
  if (!scratch.empty()) forget(plan);
}

void Runner::forget(const Plan& plan) {
  std::erase_if(recordings_, [&](const Recording& recording) { return recording.plan == &plan; });
}

}  // namespace pumice::runtime
