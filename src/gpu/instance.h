#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "gpu/api.h"
#include "pumice/vulkan.h"

namespace pumice::gpu {

/// A device that can run Pumice: Vulkan 1.1 with a compute queue.
struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  DeviceInfo info;
  std::uint32_t queue_family = 0;
  std::uint32_t api_version = 0;  ///< The lower of the device's and the instance's.
  std::vector<VkExtensionProperties> extensions;
};

class Instance {
 public:
  struct Options {
    std::uint32_t api_version = VK_API_VERSION_1_3;  ///< The highest to use.
    bool validate = false;
  };

  /// An instance with at least one adapter, or a NoDevice error. With no GPU it turns to the lavapipe of the
  /// environment that Pumice was built in, unless the user has named the drivers to use.
  static std::unique_ptr<Instance> open(const Options& options);

  /// Uses the application's instance without owning it.
  explicit Instance(const VulkanDevice& adopted);

  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  VkInstance handle() const { return handle_; }
  std::uint32_t api_version() const { return api_version_; }
  const InstanceFunctions& functions() const { return functions_; }

  std::vector<Adapter> adapters() const;

  /// Throws what the validation layer has said since the last call, if anything.
  void throw_validation_messages();

 private:
  /// Leaves the handle null if there is no driver. `only_driver` replaces the installed ones.
  Instance(PFN_vkGetInstanceProcAddr loader, const Options& options, void* only_driver);

  void listen_to_validation();

  VkInstance handle_ = VK_NULL_HANDLE;
  bool owned_ = false;
  std::uint32_t api_version_ = 0;
  InstanceFunctions functions_;
  VkDebugUtilsMessengerEXT messenger_ = VK_NULL_HANDLE;
  std::mutex messages_mutex_;
  std::string messages_;
};

/// The position in `devices` of the one that `DeviceOptions::device` asks for.
std::size_t choose_device(const std::vector<DeviceInfo>& devices, const std::string& wanted);

}  // namespace pumice::gpu
