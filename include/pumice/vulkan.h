#pragma once

// Sharing a device, memory and semaphores with an application that uses Vulkan itself.

#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <mutex>
#include <span>

#include "pumice/device.h"
#include "pumice/export.h"

namespace pumice {

struct VulkanDevice {
  VkInstance instance = VK_NULL_HANDLE;
  VkPhysicalDevice physical_device = VK_NULL_HANDLE;
  VkDevice device = VK_NULL_HANDLE;
  VkQueue queue = VK_NULL_HANDLE;  ///< Of a family that supports compute.
  std::uint32_t queue_family = 0;
  std::uint32_t api_version = VK_API_VERSION_1_1;  ///< As given when the instance was created.

  /// What `device` was created with; read only during `adopt_device`. Pumice uses the optional features that
  /// are enabled here, and none if this is null.
  const VkDeviceCreateInfo* create_info = nullptr;
  /// If null, Pumice opens the system's loader.
  PFN_vkGetInstanceProcAddr get_instance_proc_addr = nullptr;
  /// Held around each of Pumice's submissions. Needed if other threads submit to `queue` too.
  std::mutex* queue_mutex = nullptr;
};

/// Runs Pumice on the application's device, which must outlive the result and all that is made from it.
/// `options.device` and `options.validate` do not apply.
PUMICE_API Device adopt_device(const VulkanDevice& device, const DeviceOptions& options = {});

/// The handles behind any device, for making buffers, images and semaphores on it. They stay Pumice's.
PUMICE_API VulkanDevice vulkan_handles(const Device& device);

/// Part of an application's buffer, created with storage usage (and transfer usage, if it is to be copied).
struct VulkanBuffer {
  VkBuffer buffer = VK_NULL_HANDLE;
  VkDeviceSize offset = 0;  ///< A multiple of `Capabilities::binding_alignment`.
  VkDeviceSize size = 0;
};

/// An application's image, created with storage usage, and in VK_IMAGE_LAYOUT_GENERAL whenever Pumice runs.
/// Pumice uses its first mip level and array layer.
struct VulkanImage {
  VkImage image = VK_NULL_HANDLE;
  VkImageType type = VK_IMAGE_TYPE_2D;  ///< 2D or 3D.
  VkFormat format = VK_FORMAT_R32G32B32A32_SFLOAT;
  VkExtent3D extent = {1, 1, 1};
};

struct VulkanSemaphore {
  VkSemaphore semaphore = VK_NULL_HANDLE;
  std::uint64_t value = 0;  ///< Zero for a binary semaphore.
};

/// What a submission waits for before it starts, and signals when it is done.
struct VulkanSemaphores {
  std::span<const VulkanSemaphore> wait{};
  std::span<const VulkanSemaphore> signal{};
};

}  // namespace pumice
