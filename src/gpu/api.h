#pragma once

// The Vulkan functions that Pumice calls. They are looked up at run time, so nothing links to the loader.

#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace pumice::gpu {

#define PUMICE_INSTANCE_FUNCTIONS(FUNCTION)                   \
  FUNCTION(vkCreateDebugUtilsMessengerEXT)                    \
  FUNCTION(vkCreateDevice)                                    \
  FUNCTION(vkDestroyDebugUtilsMessengerEXT)                   \
  FUNCTION(vkDestroyInstance)                                 \
  FUNCTION(vkEnumerateDeviceExtensionProperties)              \
  FUNCTION(vkEnumeratePhysicalDevices)                        \
  FUNCTION(vkGetDeviceProcAddr)                               \
  FUNCTION(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR) \
  FUNCTION(vkGetPhysicalDeviceFeatures2)                      \
  FUNCTION(vkGetPhysicalDeviceMemoryProperties)               \
  FUNCTION(vkGetPhysicalDeviceProperties)                     \
  FUNCTION(vkGetPhysicalDeviceProperties2)                    \
  FUNCTION(vkGetPhysicalDeviceQueueFamilyProperties)

#define PUMICE_DEVICE_FUNCTIONS(FUNCTION)       \
  FUNCTION(vkAllocateCommandBuffers)            \
  FUNCTION(vkAllocateDescriptorSets)            \
  FUNCTION(vkAllocateMemory)                    \
  FUNCTION(vkBindBufferMemory)                  \
  FUNCTION(vkBeginCommandBuffer)                \
  FUNCTION(vkCmdBindDescriptorSets)             \
  FUNCTION(vkCmdBindPipeline)                   \
  FUNCTION(vkCmdClearColorImage)                \
  FUNCTION(vkCmdCopyBuffer)                     \
  FUNCTION(vkCmdCopyBufferToImage)              \
  FUNCTION(vkCmdCopyImageToBuffer)              \
  FUNCTION(vkCmdDispatch)                       \
  FUNCTION(vkCmdDispatchIndirect)               \
  FUNCTION(vkCmdFillBuffer)                     \
  FUNCTION(vkCmdPipelineBarrier)                \
  FUNCTION(vkCmdPushConstants)                  \
  FUNCTION(vkCmdResetQueryPool)                 \
  FUNCTION(vkCmdWriteTimestamp)                 \
  FUNCTION(vkCreateBuffer)                      \
  FUNCTION(vkCreateCommandPool)                 \
  FUNCTION(vkCreateComputePipelines)            \
  FUNCTION(vkCreateDescriptorPool)              \
  FUNCTION(vkCreateDescriptorSetLayout)         \
  FUNCTION(vkCreateFence)                       \
  FUNCTION(vkCreateImageView)                   \
  FUNCTION(vkCreatePipelineCache)               \
  FUNCTION(vkCreatePipelineLayout)              \
  FUNCTION(vkCreateQueryPool)                   \
  FUNCTION(vkCreateSampler)                     \
  FUNCTION(vkCreateShaderModule)                \
  FUNCTION(vkDestroyBuffer)                     \
  FUNCTION(vkDestroyCommandPool)                \
  FUNCTION(vkDestroyDescriptorPool)             \
  FUNCTION(vkDestroyDescriptorSetLayout)        \
  FUNCTION(vkDestroyDevice)                     \
  FUNCTION(vkDestroyFence)                      \
  FUNCTION(vkDestroyImageView)                  \
  FUNCTION(vkDestroyPipeline)                   \
  FUNCTION(vkDestroyPipelineCache)              \
  FUNCTION(vkDestroyPipelineLayout)             \
  FUNCTION(vkDestroyQueryPool)                  \
  FUNCTION(vkDestroySampler)                    \
  FUNCTION(vkDestroyShaderModule)               \
  FUNCTION(vkEndCommandBuffer)                  \
  FUNCTION(vkFreeMemory)                        \
  FUNCTION(vkGetBufferMemoryRequirements)       \
  FUNCTION(vkGetDeviceQueue)                    \
  FUNCTION(vkGetFenceStatus)                    \
  FUNCTION(vkGetMemoryHostPointerPropertiesEXT) \
  FUNCTION(vkGetPipelineCacheData)              \
  FUNCTION(vkGetQueryPoolResults)               \
  FUNCTION(vkQueueSubmit)                       \
  FUNCTION(vkResetFences)                       \
  FUNCTION(vkUpdateDescriptorSets)              \
  FUNCTION(vkWaitForFences)

#define PUMICE_FUNCTION_MEMBER(name) PFN_##name name = nullptr;

struct InstanceFunctions {
  PFN_vkGetInstanceProcAddr vkGetInstanceProcAddr = nullptr;
  PUMICE_INSTANCE_FUNCTIONS(PUMICE_FUNCTION_MEMBER)
};

struct DeviceFunctions {
  PUMICE_DEVICE_FUNCTIONS(PUMICE_FUNCTION_MEMBER)
};

#undef PUMICE_FUNCTION_MEMBER

InstanceFunctions load_functions(PFN_vkGetInstanceProcAddr lookup, VkInstance instance);
DeviceFunctions load_functions(PFN_vkGetDeviceProcAddr lookup, VkDevice device);

/// Throws the typed error for a failure. `action` completes "cannot ...".
void check(VkResult result, std::string_view action);

/// A zeroed Vulkan structure with its type set.
template <typename Structure>
Structure structure(VkStructureType type) {
  Structure result{};
  result.sType = type;
  return result;
}

/// Calls a function that lists things twice: for their number, then for them. A failure lists nothing.
template <typename Item, typename Function>
std::vector<Item> enumerate(Function function, const Item& blank = {}) {
  std::uint32_t count = 0;
  if (function(&count, static_cast<Item*>(nullptr)) < 0) return {};
  std::vector<Item> items(count, blank);
  if (function(&count, items.data()) < 0) return {};
  items.resize(count);
  return items;
}

std::vector<VkQueueFamilyProperties> queue_families(const InstanceFunctions& vk, VkPhysicalDevice device);

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name);

}  // namespace pumice::gpu
