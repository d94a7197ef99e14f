#pragma once

// What stands behind a pumice::Device. Only this layer includes it.

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "gpu/disk_cache.h"
#include "gpu/faults.h"
#include "gpu/platform.h"
#include "gpu/properties.h"

struct VmaAllocator_T;

namespace pumice::gpu {

struct PipelineState;

template <typename Handle>
class Owned;

/// `DeviceOptions` with the environment and the defaults applied.
struct Settings {
  std::string device;
  Tier tier = Tier::Full;
  bool validate = false;
  bool poison = false;
  std::filesystem::path cache_directory;

  bool operator==(const Settings&) const = default;
};

/// The members of `DeviceUsage`, safe to change from any thread.
struct Counters {
  std::atomic<std::int64_t> allocated_bytes = 0;
  std::atomic<std::int64_t> peak_allocated_bytes = 0;
  std::atomic<std::int64_t> live_objects = 0;
  std::atomic<std::int64_t> allocations = 0;
  std::atomic<std::int64_t> shaders_compiled = 0;
  std::atomic<std::int64_t> pipelines_created = 0;
  std::atomic<std::int64_t> recordings = 0;
  std::atomic<std::int64_t> submissions = 0;
  std::atomic<std::int64_t> waits = 0;
};

/// The pipelines that are alive, by the digest of their shader.
class PipelineRegistry {
 public:
  std::shared_ptr<const PipelineState> find(const Digest& key);
  void add(const Digest& key, const std::shared_ptr<const PipelineState>& pipeline);

 private:
  std::mutex mutex_;
  std::map<Digest, std::weak_ptr<const PipelineState>> pipelines_;
  std::size_t sweep_at_ = 0;
};

class Context : public std::enable_shared_from_this<Context> {
 public:
  /// Creates a device on the adapter, or uses `adopted` if that is not null.
  Context(std::unique_ptr<Instance> instance, Adapter adapter, const Settings& settings,
          const VulkanDevice* adopted);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  const Settings& settings() const { return settings_; }
  Instance& instance() const { return *instance_; }
  const Adapter& adapter() const { return adapter_; }
  const Features& features() const { return features_; }
  const Properties& properties() const { return properties_; }
  const Capabilities& capabilities() const { return properties_.capabilities; }
  const DiskCache& cache() const { return cache_; }
  const DeviceFunctions& vk() const { return functions_; }
  VkDevice device() const { return device_; }
  VmaAllocator_T* allocator() const { return allocator_; }
  Counters& counters() { return counters_; }
  PipelineRegistry& pipelines() { return pipelines_; }
  bool lost() const { return lost_; }
  VulkanDevice handles() const;

  /// Only while the device is being opened.
  void set_matrix_units(std::vector<MatrixUnit> units) {
    properties_.capabilities.matrix_units = std::move(units);
  }

  /// As `gpu::check`, but it also remembers a lost device and throws validation messages.
  void check(VkResult result, std::string_view action);

  /// Precedes each call that can fail, and throws if the device is lost or a test wants this call to fail.
  void admit(Fault kind, std::string_view action);

  void inject_fault(Fault fault, int skipped);
  bool cancel_fault();

  /// Returns the driver's verdict; the caller checks it once it has noted what is in flight.
  VkResult submit(const VkSubmitInfo& info, VkFence fence);

  template <typename Handle, typename Info>
  Owned<Handle> create(VkResult(VKAPI_PTR* function)(VkDevice, const Info*, const VkAllocationCallbacks*,
                                                     Handle*),
                       typename Owned<Handle>::Destroy destroy, const Info& info, std::string_view action) {
    admit(Fault::Allocation, action);
    Handle handle = VK_NULL_HANDLE;
    const VkResult result = function(device_, &info, nullptr, &handle);
    Owned<Handle> owned(*this, result == VK_SUCCESS ? handle : VK_NULL_HANDLE, destroy);
    check(result, action);
    return owned;
  }

 private:
  void create_device();
  void create_allocator();
  void close();

  Settings settings_;
  std::unique_ptr<Instance> instance_;
  Adapter adapter_;
  Features features_;
  Properties properties_;
  DiskCache cache_;

  bool owns_device_ = false;
  VkDevice device_ = VK_NULL_HANDLE;
  DeviceFunctions functions_;
  VkQueue queue_ = VK_NULL_HANDLE;
  std::mutex own_queue_mutex_;
  std::mutex* queue_mutex_ = &own_queue_mutex_;
  VmaAllocator_T* allocator_ = nullptr;

  Counters counters_;
  PipelineRegistry pipelines_;
  std::atomic<bool> lost_ = false;
  std::atomic<Fault> fault_ = Fault::Allocation;
  std::atomic<int> calls_until_fault_ = 0;  ///< The fault happens in the call that takes this from 1 to 0.
};

/// A Vulkan object, which keeps its device open.
template <typename Handle>
class Owned {
 public:
  using Destroy = void(VKAPI_PTR*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned() = default;
  Owned(Context& context, Handle handle, Destroy destroy)
      : context_(context.shared_from_this()), handle_(handle), destroy_(destroy) {
    if (handle_ != VK_NULL_HANDLE) ++context.counters().live_objects;
  }
  Owned(Owned&& other) noexcept { swap(other); }
  Owned& operator=(Owned&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Owned() {
    if (handle_ == VK_NULL_HANDLE) return;
    if (drivers_are_alive()) destroy_(context_->device(), handle_, nullptr);
    --context_->counters().live_objects;
  }

  Handle get() const { return handle_; }
  Context& context() const { return *context_; }

 private:
  void swap(Owned& other) noexcept {
    std::swap(context_, other.context_);
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
  }

  std::shared_ptr<Context> context_;
  Handle handle_ = VK_NULL_HANDLE;
  Destroy destroy_ = nullptr;
};

}  // namespace pumice::gpu
