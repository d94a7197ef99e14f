#include "gpu/properties.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <thread>

namespace pumice::gpu {
namespace {

template <typename Structure>
Structure query(const Instance& instance, const Adapter& adapter, VkStructureType type) {
  auto result = structure<Structure>(type);
  auto head = structure<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
  head.pNext = &result;
  instance.functions().vkGetPhysicalDeviceProperties2(adapter.handle, &head);
  return result;
}

int to_int(std::uint64_t value) {
  return static_cast<int>(std::min<std::uint64_t>(value, std::numeric_limits<int>::max()));
}

int count_compute_units(const Instance& instance, const Adapter& adapter) {
  if (has_extension(adapter.extensions, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) {
    return to_int(query<VkPhysicalDeviceShaderSMBuiltinsPropertiesNV>(
                      instance, adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV)
                      .shaderSMCount);
  }
  if (has_extension(adapter.extensions, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) {
    return to_int(query<VkPhysicalDeviceShaderCoreProperties2AMD>(
                      instance, adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD)
                      .activeComputeUnitCount);
  }
  if (has_extension(adapter.extensions, VK_ARM_SHADER_CORE_BUILTINS_EXTENSION_NAME)) {
    return to_int(
        query<VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM>(
            instance, adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_PROPERTIES_ARM)
            .shaderCoreCount);
  }
  if (adapter.info.kind == DeviceKind::Cpu) return to_int(std::thread::hardware_concurrency());
  return adapter.info.kind == DeviceKind::Discrete ? 32 : 8;
}

void read_limits(const VkPhysicalDeviceLimits& limits, std::uint64_t max_allocation, Capabilities& result) {
  result.max_invocations = to_int(limits.maxComputeWorkGroupInvocations);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    result.max_workgroup[axis] = to_int(limits.maxComputeWorkGroupSize[axis]);
    result.max_groups[axis] = to_int(limits.maxComputeWorkGroupCount[axis]);
  }
  result.max_shared_bytes = to_int(limits.maxComputeSharedMemorySize);
  result.max_storage_buffers = to_int(limits.maxPerStageDescriptorStorageBuffers);
  result.max_storage_images = to_int(limits.maxPerStageDescriptorStorageImages);
  result.max_uniform_bytes = limits.maxUniformBufferRange;
  result.max_image_2d = to_int(limits.maxImageDimension2D);
  result.max_image_3d = to_int(limits.maxImageDimension3D);
  result.binding_alignment = static_cast<std::int64_t>(std::max<VkDeviceSize>(
      {limits.minStorageBufferOffsetAlignment, limits.minUniformBufferOffsetAlignment, 16}));
  // Whole multiples of every alignment, so that padding a range never takes it past them.
  result.max_allocation_bytes = static_cast<std::int64_t>(max_allocation / 256 * 256);
  result.max_binding_bytes = std::min<std::int64_t>(std::int64_t{limits.maxStorageBufferRange} / 256 * 256,
                                                    result.max_allocation_bytes);
}

/// Kernels may use subgroup operations only where the subgroups are sure to be full and of one known size.
void read_subgroups(const Instance& instance, const Adapter& adapter, const Features& features,
                    Properties& result) {
  constexpr VkSubgroupFeatureFlags kNeeded = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_VOTE_BIT |
                                             VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                             VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  constexpr std::uint32_t kPreferredSize = 32;
  Capabilities& capabilities = result.capabilities;
  const auto subgroups = query<VkPhysicalDeviceSubgroupProperties>(
      instance, adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
  capabilities.subgroup_size = to_int(subgroups.subgroupSize);
  if (!features.has_all({Feature::FullSubgroups, Feature::SubgroupExtendedTypes}) ||
      (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) == 0 ||
      (subgroups.supportedOperations & kNeeded) != kNeeded) {
    return;
  }
  capabilities.subgroup_shuffle = true;
  const auto control = query<VkPhysicalDeviceSubgroupSizeControlProperties>(
      instance, adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
  result.can_require_subgroup_size = features.has(Feature::SubgroupSizeControl) &&
                                     control.minSubgroupSize < control.maxSubgroupSize &&
                                     (control.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  if (!result.can_require_subgroup_size) return;
  const std::uint32_t size = std::clamp(kPreferredSize, control.minSubgroupSize, control.maxSubgroupSize);
  capabilities.subgroup_size = to_int(size);
  capabilities.max_invocations = std::min(capabilities.max_invocations,
                                          to_int(std::uint64_t{size} * control.maxComputeWorkgroupSubgroups));
}

Capabilities minimum_of(const Capabilities& device) {
  Capabilities result;
  result.timestamps = device.timestamps;
  result.software = device.software;
  result.subgroup_size = device.subgroup_size;
  result.compute_units = device.compute_units;
  result.max_storage_buffers = std::min(result.max_storage_buffers, device.max_storage_buffers);
  result.max_allocation_bytes = std::min(result.max_allocation_bytes, device.max_allocation_bytes);
  return result;
}

}  // namespace

Properties query_properties(const Instance& instance, const Adapter& adapter, const Features& features,
                            Tier tier) {
  VkPhysicalDeviceProperties device{};
  instance.functions().vkGetPhysicalDeviceProperties(adapter.handle, &device);
  const auto families = queue_families(instance.functions(), adapter.handle);

  Properties result;
  result.nanoseconds_per_tick = device.limits.timestampPeriod;
  result.timestamp_bits = families.at(adapter.queue_family).timestampValidBits;
  result.identity =
      fmt::format("{:x} {:x} {:x} {} {:02x}", device.vendorID, device.deviceID, device.driverVersion,
                  adapter.info.driver, fmt::join(device.pipelineCacheUUID, ""));

  Capabilities& capabilities = result.capabilities;
  capabilities.float16 = features.has_all({Feature::Float16, Feature::Int16, Feature::Storage16});
  capabilities.int8 = features.has_all({Feature::Int8, Feature::Storage8});
  capabilities.int64 = features.has(Feature::Int64);
  capabilities.float64 = features.has(Feature::Float64);
  capabilities.integer_dot_product = features.has(Feature::IntegerDotProduct);
  capabilities.preserves_special_values =
      features.has(Feature::FloatControls) &&
      query<VkPhysicalDeviceFloatControlsProperties>(
          instance, adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES)
              .shaderSignedZeroInfNanPreserveFloat32 != VK_FALSE;
  capabilities.timestamps = result.timestamp_bits > 0;
  capabilities.software = adapter.info.kind == DeviceKind::Cpu;
  capabilities.compute_units = std::max(1, count_compute_units(instance, adapter));

  VkDeviceSize max_allocation =
      std::min(query<VkPhysicalDeviceMaintenance3Properties>(
                   instance, adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES)
                   .maxMemoryAllocationSize,
               static_cast<VkDeviceSize>(adapter.info.memory_bytes));
  if (adapter.api_version >= VK_API_VERSION_1_3) {
    max_allocation = std::min(
        max_allocation, query<VkPhysicalDeviceMaintenance4Properties>(
                            instance, adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES)
                            .maxBufferSize);
  }
  read_limits(device.limits, max_allocation, capabilities);
  read_subgroups(instance, adapter, features, result);
  if (features.has(Feature::HostMemoryImport)) {
    result.import_alignment = static_cast<std::size_t>(
        query<VkPhysicalDeviceExternalMemoryHostPropertiesEXT>(
            instance, adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT)
            .minImportedHostPointerAlignment);
  }
  if (tier == Tier::Minimum) capabilities = minimum_of(capabilities);
  return result;
}

}  // namespace pumice::gpu
