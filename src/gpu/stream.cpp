#include <algorithm>
#include <chrono>
#include <limits>
#include <thread>

#include "base/fail.h"
#include "gpu/commands_state.h"

namespace pumice::gpu {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Waking a blocked thread takes about 30 us, which matters only to runs shorter than this.
constexpr Seconds kPollingTime{0.005};
constexpr Seconds kCentury{3e9};
constexpr std::uint64_t kForever = std::numeric_limits<std::uint64_t>::max();

/// The handles and values of semaphores, as the arrays that Vulkan takes.
struct SemaphoreArrays {
  void assign(std::span<const VulkanSemaphore> semaphores) {
    handles.clear();
    values.clear();
    for (const VulkanSemaphore& each : semaphores) {
      require(each.semaphore != VK_NULL_HANDLE, "a semaphore is null");
      handles.push_back(each.semaphore);
      values.push_back(each.value);
    }
  }
  std::uint32_t size() const { return static_cast<std::uint32_t>(handles.size()); }
  bool has_timeline() const {
    return std::ranges::any_of(values, [](std::uint64_t value) { return value != 0; });
  }

  std::vector<VkSemaphore> handles;
  std::vector<std::uint64_t> values;
};

}  // namespace

struct Stream::State {
  explicit State(Device target) : device(std::move(target)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    if (pending > 0 && drivers_are_alive()) block(kForever);
    release();
  }

  Context& context() const { return device.context(); }

  VkFence next_fence() {
    if (pending == fences.size()) {
      const auto info = structure<VkFenceCreateInfo>(VK_STRUCTURE_TYPE_FENCE_CREATE_INFO);
      owned_fences.push_back(context().create(context().vk().vkCreateFence, context().vk().vkDestroyFence,
                                              info, "create a fence"));
      fences.push_back(owned_fences.back().get());
    }
    return fences[pending];
  }

  VkResult block(std::uint64_t nanoseconds) const {
    return context().vk().vkWaitForFences(context().device(), pending, fences.data(), VK_TRUE, nanoseconds);
  }

  /// Returns VK_SUCCESS, VK_TIMEOUT or an error.
  VkResult await(Seconds limit) const {
    const Clock::time_point start = Clock::now();
    // A CPU device needs the core that polling would take. But lavapipe can overstay a timeout without end,
    // so a wait with a limit naps between polls instead.
    const bool software = device.capabilities().software;
    const bool endless = limit > kCentury;
    const Seconds polling = !software ? std::min(limit, kPollingTime) : endless ? Seconds(0) : limit;
    for (Seconds elapsed(0); elapsed < polling; elapsed = Clock::now() - start) {
      const VkResult status = context().vk().vkGetFenceStatus(context().device(), fences[pending - 1]);
      if (status != VK_NOT_READY) return status == VK_SUCCESS && pending > 1 ? block(kForever) : status;
      if (software) std::this_thread::sleep_for(std::min(elapsed / 8, kPollingTime));
    }
    const Seconds left = std::max<Seconds>(limit - (Clock::now() - start), Seconds(0));
    return block(endless ? kForever : static_cast<std::uint64_t>(left.count() * 1e9));
  }

  void release() {
    for (const Commands& commands : running) commands.state_->in_flight = false;
    running.clear();
    pending = 0;
  }

  Device device;
  std::vector<Owned<VkFence>> owned_fences;
  std::vector<VkFence> fences;
  std::uint32_t pending = 0;  ///< This many fences, from the first, have been submitted.
  std::vector<Commands> running;

  // Kept between submissions for their capacity.
  std::vector<VkCommandBuffer> buffers;
  std::vector<VkPipelineStageFlags> wait_stages;
  SemaphoreArrays waits;
  SemaphoreArrays signals;
};

Stream::Stream(const Device& device) : state_(std::make_unique<State>(device)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

void Stream::submit(std::span<const Commands> commands, const VulkanSemaphores& semaphores) {
  constexpr std::string_view kAction = "submit work to the device";
  State& state = *state_;
  Context& context = state.context();
  context.admit(Fault::Submission, kAction);
  state.buffers.clear();
  for (const Commands& each : commands) {
    require(each && each.finished(), "commands must be finished before they are submitted");
    require(&each.state_->context() == &context, "the commands were recorded for another device");
    require(!each.state_->in_flight, "commands were submitted again before their last run was waited for");
    state.buffers.push_back(each.handle());
  }
  state.waits.assign(semaphores.wait);
  state.signals.assign(semaphores.signal);
  state.wait_stages.assign(state.waits.size(), VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);

  const VkTimelineSemaphoreSubmitInfo timeline = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                                  nullptr,
                                                  state.waits.size(),
                                                  state.waits.values.data(),
                                                  state.signals.size(),
                                                  state.signals.values.data()};
  auto info = structure<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  if (state.waits.has_timeline() || state.signals.has_timeline()) info.pNext = &timeline;
  info.waitSemaphoreCount = state.waits.size();
  info.pWaitSemaphores = state.waits.handles.data();
  info.pWaitDstStageMask = state.wait_stages.data();
  info.commandBufferCount = static_cast<std::uint32_t>(state.buffers.size());
  info.pCommandBuffers = state.buffers.data();
  info.signalSemaphoreCount = state.signals.size();
  info.pSignalSemaphores = state.signals.handles.data();

  VkFence fence = state.next_fence();
  const std::size_t earlier = state.running.size();
  state.running.insert(state.running.end(), commands.begin(), commands.end());
  const VkResult result = context.submit(info, fence);
  if (result == VK_SUCCESS) {
    ++state.pending;
    for (const Commands& each : commands) each.state_->in_flight = true;
  } else {
    state.running.resize(earlier);
  }
  context.check(result, kAction);
}

void Stream::wait() {
  while (!wait_for(std::numeric_limits<double>::infinity())) {
  }
}

bool Stream::wait_for(double seconds) {
  constexpr std::string_view kAction = "wait for the device";
  State& state = *state_;
  Context& context = state.context();
  if (state.pending == 0) return true;
  VkResult result = state.await(Seconds(seconds));
  if (result == VK_TIMEOUT) return false;
  if (result == VK_SUCCESS)
    result = context.vk().vkResetFences(context.device(), state.pending, state.fences.data());
  if (result == VK_SUCCESS || result == VK_ERROR_DEVICE_LOST) state.release();
  ++context.counters().waits;
  context.check(result, kAction);
  return true;
}

void run_once(const Device& device, Commands& commands) {
  commands.finish();
  Stream stream(device);
  stream.submit(commands);
  stream.wait();
}

}  // namespace pumice::gpu
