#include "gpu/api.h"

#include <algorithm>

#include "base/fail.h"

namespace pumice::gpu {
namespace {

struct Failure {
  VkResult result;
  ErrorKind kind;
  std::string_view cause;
};

constexpr Failure kFailures[] = {
    {VK_ERROR_OUT_OF_HOST_MEMORY, ErrorKind::OutOfMemory, "the host is out of memory"},
    {VK_ERROR_OUT_OF_DEVICE_MEMORY, ErrorKind::OutOfMemory, "the device is out of memory"},
    {VK_ERROR_OUT_OF_POOL_MEMORY, ErrorKind::OutOfMemory, "a descriptor pool is full"},
    {VK_ERROR_FRAGMENTED_POOL, ErrorKind::OutOfMemory, "a descriptor pool is fragmented"},
    {VK_ERROR_TOO_MANY_OBJECTS, ErrorKind::OutOfMemory, "the driver has too many objects"},
    {VK_ERROR_MEMORY_MAP_FAILED, ErrorKind::OutOfMemory, "memory could not be mapped"},
    {VK_ERROR_DEVICE_LOST, ErrorKind::DeviceLost,
     "the device was lost; open a new device and load the model again"},
    {VK_ERROR_INCOMPATIBLE_DRIVER, ErrorKind::NoDevice, "no compatible Vulkan driver is installed"},
    {VK_ERROR_INITIALIZATION_FAILED, ErrorKind::Driver, "the driver failed to initialise it"},
    {VK_ERROR_LAYER_NOT_PRESENT, ErrorKind::Unsupported, "a Vulkan layer is missing or failed to load"},
    {VK_ERROR_EXTENSION_NOT_PRESENT, ErrorKind::Unsupported, "a Vulkan extension is missing"},
    {VK_ERROR_FEATURE_NOT_PRESENT, ErrorKind::Unsupported, "the device lacks a feature"},
    {VK_ERROR_FORMAT_NOT_SUPPORTED, ErrorKind::Unsupported, "the device lacks the format"},
};

}  // namespace

#define PUMICE_LOAD_FUNCTION(name) functions.name = reinterpret_cast<PFN_##name>(lookup(owner, #name));

InstanceFunctions load_functions(PFN_vkGetInstanceProcAddr lookup, VkInstance instance) {
  InstanceFunctions functions;
  functions.vkGetInstanceProcAddr = lookup;
  VkInstance owner = instance;
  PUMICE_INSTANCE_FUNCTIONS(PUMICE_LOAD_FUNCTION)
  return functions;
}

DeviceFunctions load_functions(PFN_vkGetDeviceProcAddr lookup, VkDevice device) {
  DeviceFunctions functions;
  VkDevice owner = device;
  PUMICE_DEVICE_FUNCTIONS(PUMICE_LOAD_FUNCTION)
  return functions;
}

void check(VkResult result, std::string_view action) {
  if (result >= VK_SUCCESS) return;
  for (const Failure& failure : kFailures) {
    if (failure.result == result) fail(failure.kind, "cannot {}: {}", action, failure.cause);
  }
  fail(ErrorKind::Driver, "cannot {}: the driver returned VkResult {}", action, static_cast<int>(result));
}

std::vector<VkQueueFamilyProperties> queue_families(const InstanceFunctions& vk, VkPhysicalDevice device) {
  return enumerate<VkQueueFamilyProperties>([&](std::uint32_t* count, auto* items) {
    vk.vkGetPhysicalDeviceQueueFamilyProperties(device, count, items);
    return VK_SUCCESS;
  });
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions, [&](const auto& each) { return each.extensionName == name; });
}

}  // namespace pumice::gpu
