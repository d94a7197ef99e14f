#include "gpu/context.h"

#include <fmt/format.h>

#include "gpu/allocator.h"

namespace pumice::gpu {
namespace {

Features features_to_use(const Instance& instance, const Adapter& adapter, const VulkanDevice* adopted) {
  if (adopted == nullptr) return Features::supported(instance, adapter);
  if (adopted->create_info == nullptr) return {};
  return Features::enabled(*adopted->create_info, adapter.api_version);
}

VkResult result_of(Fault fault) {
  switch (fault) {
    case Fault::Pipeline: return VK_ERROR_UNKNOWN;
    case Fault::DeviceLoss: return VK_ERROR_DEVICE_LOST;
    default: return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  }
}

}  // namespace

std::shared_ptr<const PipelineState> PipelineRegistry::find(const Digest& key) {
  const std::lock_guard lock(mutex_);
  const auto found = pipelines_.find(key);
  return found == pipelines_.end() ? nullptr : found->second.lock();
}

void PipelineRegistry::add(const Digest& key, const std::shared_ptr<const PipelineState>& pipeline) {
  const std::lock_guard lock(mutex_);
  if (pipelines_.size() >= sweep_at_) {
    std::erase_if(pipelines_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * pipelines_.size();
  }
  pipelines_[key] = pipeline;
}

Context::Context(std::unique_ptr<Instance> instance, Adapter adapter, const Settings& settings,
                 const VulkanDevice* adopted)
    : settings_(settings),
      instance_(std::move(instance)),
      adapter_(std::move(adapter)),
      features_(features_to_use(*instance_, adapter_, adopted).masked(settings.tier)),
      properties_(query_properties(*instance_, adapter_, features_, settings.tier)),
      cache_(settings.cache_directory, fmt::format("{} {} {:x} {:x}", PUMICE_VERSION, properties_.identity,
                                                   adapter_.api_version, features_.bits())) {
  if (adopted != nullptr) {
    device_ = adopted->device;
    queue_ = adopted->queue;
    if (adopted->queue_mutex != nullptr) queue_mutex_ = adopted->queue_mutex;
  } else {
    create_device();
  }
  functions_ = load_functions(instance_->functions().vkGetDeviceProcAddr, device_);
  if (owns_device_) functions_.vkGetDeviceQueue(device_, adapter_.queue_family, 0, &queue_);
  try {
    create_allocator();
  } catch (...) {
    close();
    throw;
  }
  watch_for_exit();
}

Context::~Context() { close(); }

void Context::close() {
  if (!drivers_are_alive()) return;
  if (allocator_ != nullptr) vmaDestroyAllocator(allocator_);
  if (owns_device_) functions_.vkDestroyDevice(device_, nullptr);
}

void Context::create_device() {
  FeatureChain chain;
  const std::vector<const char*> extensions = request_features(features_, adapter_, chain);
  const float priority = 1;
  auto queue = structure<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
  queue.queueFamilyIndex = adapter_.queue_family;
  queue.queueCount = 1;
  queue.pQueuePriorities = &priority;
  auto info = structure<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
  info.pNext = chain.head();
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queue;
  info.enabledExtensionCount = static_cast<std::uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();
  gpu::check(instance_->functions().vkCreateDevice(adapter_.handle, &info, nullptr, &device_),
             fmt::format("open {}", adapter_.info.name));
  owns_device_ = true;
}

void Context::create_allocator() {
  VmaVulkanFunctions functions{};
  functions.vkGetInstanceProcAddr = instance_->functions().vkGetInstanceProcAddr;
  functions.vkGetDeviceProcAddr = instance_->functions().vkGetDeviceProcAddr;
  VmaAllocatorCreateInfo info{};
  info.instance = instance_->handle();
  info.physicalDevice = adapter_.handle;
  info.device = device_;
  info.vulkanApiVersion = VK_API_VERSION_1_1;
  info.pVulkanFunctions = &functions;
  // Small blocks: pinning host memory is slow, and a small model should hold little.
  info.preferredLargeHeapBlockSize = VkDeviceSize{32} << 20;
  gpu::check(vmaCreateAllocator(&info, &allocator_), "create the memory allocator");
}

VulkanDevice Context::handles() const {
  return {
      .instance = instance_->handle(),
      .physical_device = adapter_.handle,
      .device = device_,
      .queue = queue_,
      .queue_family = adapter_.queue_family,
      .api_version = instance_->api_version(),
      .get_instance_proc_addr = instance_->functions().vkGetInstanceProcAddr,
      .queue_mutex = queue_mutex_,
  };
}

void Context::check(VkResult result, std::string_view action) {
  if (result == VK_ERROR_DEVICE_LOST) lost_ = true;
  gpu::check(result, action);
  instance_->throw_validation_messages();
}

void Context::admit(Fault kind, std::string_view action) {
  if (lost_) gpu::check(VK_ERROR_DEVICE_LOST, action);
  int remaining = calls_until_fault_;
  if (remaining == 0) return;
  const Fault fault = fault_;
  if (kind != (fault == Fault::DeviceLoss ? Fault::Submission : fault)) return;
  while (remaining > 0 && !calls_until_fault_.compare_exchange_weak(remaining, remaining - 1)) {
  }
  if (remaining == 1) check(result_of(fault), action);
}

void Context::inject_fault(Fault fault, int skipped) {
  fault_ = fault;
  calls_until_fault_ = skipped + 1;
}

bool Context::cancel_fault() { return calls_until_fault_.exchange(0) > 0; }

VkResult Context::submit(const VkSubmitInfo& info, VkFence fence) {
  ++counters_.submissions;
  const std::lock_guard lock(*queue_mutex_);
  return functions_.vkQueueSubmit(queue_, 1, &info, fence);
}

void inject_fault(const Device& device, Fault fault, int skipped) {
  device.context().inject_fault(fault, skipped);
}

bool cancel_fault(const Device& device) { return device.context().cancel_fault(); }

}  // namespace pumice::gpu
