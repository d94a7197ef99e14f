#include "gpu/features.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>

namespace pumice::gpu {
namespace {

/// Where a feature's flag is.
struct Flag {
  VkStructureType type = VK_STRUCTURE_TYPE_MAX_ENUM;
  std::size_t offset = 0;

  explicit operator bool() const { return type != VK_STRUCTURE_TYPE_MAX_ENUM; }
};

struct Row {
  Feature feature;
  std::uint32_t core_since;
  const char* extension;  ///< Provides it before that version.
  Flag flag;              ///< None if the extension is the whole feature.
  Flag alias;             ///< In the structure that gathers a version's features, which applications may use.
};

constexpr std::uint32_t kNeverCore = ~0U;

#define PUMICE_FLAG(type, Structure, member) \
  Flag { VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##type, offsetof(VkPhysicalDevice##Structure, member) }
#define PUMICE_CORE(feature, member)                                                                       \
  Row {                                                                                                    \
    Feature::feature, VK_API_VERSION_1_0, nullptr, PUMICE_FLAG(FEATURES_2, Features2, features.member), {} \
  }
#define PUMICE_PROMOTED(feature, minor, extension, type, Structure, member)        \
  Row {                                                                            \
    Feature::feature, VK_API_VERSION_1_##minor, extension,                         \
        PUMICE_FLAG(type##_FEATURES, Structure##Features, member),                 \
        PUMICE_FLAG(VULKAN_1_##minor##_FEATURES, Vulkan1##minor##Features, member) \
  }
#define PUMICE_EXTENSION(feature, extension, type, Structure, member)        \
  Row {                                                                      \
    Feature::feature, kNeverCore, extension,                                 \
        PUMICE_FLAG(type##_FEATURES_KHR, Structure##FeaturesKHR, member), {} \
  }

constexpr Row kRows[] = {
    PUMICE_CORE(Int16, shaderInt16),
    PUMICE_CORE(Int64, shaderInt64),
    PUMICE_CORE(Float64, shaderFloat64),
    PUMICE_CORE(ExtendedImageFormats, shaderStorageImageExtendedFormats),
    PUMICE_PROMOTED(Storage16, 1, nullptr, 16BIT_STORAGE, 16BitStorage, storageBuffer16BitAccess),
    PUMICE_PROMOTED(Storage8, 2, "VK_KHR_8bit_storage", 8BIT_STORAGE, 8BitStorage, storageBuffer8BitAccess),
    PUMICE_PROMOTED(Float16, 2, "VK_KHR_shader_float16_int8", SHADER_FLOAT16_INT8, ShaderFloat16Int8,
                    shaderFloat16),
    PUMICE_PROMOTED(Int8, 2, "VK_KHR_shader_float16_int8", SHADER_FLOAT16_INT8, ShaderFloat16Int8,
                    shaderInt8),
    {Feature::FloatControls, VK_API_VERSION_1_2, "VK_KHR_shader_float_controls", {}, {}},
    PUMICE_PROMOTED(MemoryModel, 2, "VK_KHR_vulkan_memory_model", VULKAN_MEMORY_MODEL, VulkanMemoryModel,
                    vulkanMemoryModel),
    PUMICE_PROMOTED(MemoryModelDeviceScope, 2, "VK_KHR_vulkan_memory_model", VULKAN_MEMORY_MODEL,
                    VulkanMemoryModel, vulkanMemoryModelDeviceScope),
    PUMICE_PROMOTED(SubgroupExtendedTypes, 2, "VK_KHR_shader_subgroup_extended_types",
                    SHADER_SUBGROUP_EXTENDED_TYPES, ShaderSubgroupExtendedTypes, shaderSubgroupExtendedTypes),
    PUMICE_PROMOTED(TimelineSemaphore, 2, "VK_KHR_timeline_semaphore", TIMELINE_SEMAPHORE, TimelineSemaphore,
                    timelineSemaphore),
    PUMICE_PROMOTED(SubgroupSizeControl, 3, "VK_EXT_subgroup_size_control", SUBGROUP_SIZE_CONTROL,
                    SubgroupSizeControl, subgroupSizeControl),
    PUMICE_PROMOTED(FullSubgroups, 3, "VK_EXT_subgroup_size_control", SUBGROUP_SIZE_CONTROL,
                    SubgroupSizeControl, computeFullSubgroups),
    PUMICE_PROMOTED(IntegerDotProduct, 3, "VK_KHR_shader_integer_dot_product", SHADER_INTEGER_DOT_PRODUCT,
                    ShaderIntegerDotProduct, shaderIntegerDotProduct),
    PUMICE_PROMOTED(PipelineRobustness, 4, "VK_EXT_pipeline_robustness", PIPELINE_ROBUSTNESS,
                    PipelineRobustness, pipelineRobustness),
    PUMICE_EXTENSION(CooperativeMatrix, "VK_KHR_cooperative_matrix", COOPERATIVE_MATRIX, CooperativeMatrix,
                     cooperativeMatrix),
    PUMICE_EXTENSION(BFloat16, "VK_KHR_shader_bfloat16", SHADER_BFLOAT16, ShaderBfloat16, shaderBFloat16Type),
    PUMICE_EXTENSION(BFloat16Matrix, "VK_KHR_shader_bfloat16", SHADER_BFLOAT16, ShaderBfloat16,
                     shaderBFloat16CooperativeMatrix),
    {Feature::HostMemoryImport, kNeverCore, "VK_EXT_external_memory_host", {}, {}},
};

bool is_set(const void* start, std::size_t offset) {
  VkBool32 value = VK_FALSE;
  std::memcpy(&value, static_cast<const std::byte*>(start) + offset, sizeof value);
  return value != VK_FALSE;
}

bool is_set_in_chain(const void* chain, const Flag& flag) {
  for (const auto* link = static_cast<const VkBaseInStructure*>(chain); link != nullptr; link = link->pNext) {
    if (flag && link->sType == flag.type) return is_set(link, flag.offset);
  }
  return false;
}

bool is_listed(std::span<const char* const> names, std::string_view name) {
  return std::ranges::any_of(names, [&](const char* each) { return each == name; });
}

}  // namespace

std::byte* FeatureChain::link(VkStructureType type) {
  if (type == head_.sType) return reinterpret_cast<std::byte*>(&head_);
  const auto [entry, added] = links_.try_emplace(type);
  if (added) {
    entry->second.header = {type, static_cast<VkBaseOutStructure*>(head_.pNext)};
    head_.pNext = &entry->second;
  }
  return reinterpret_cast<std::byte*>(&entry->second);
}

Features Features::supported(const Instance& instance, const Adapter& adapter) {
  const auto offered = [&](const Row& row) {
    return adapter.api_version >= row.core_since || has_extension(adapter.extensions, row.extension);
  };
  FeatureChain chain;
  for (const Row& row : kRows) {
    if (offered(row) && row.flag) chain.link(row.flag.type);
  }
  instance.functions().vkGetPhysicalDeviceFeatures2(adapter.handle, chain.head());
  Features features;
  for (const Row& row : kRows) {
    features.set(row.feature, offered(row) && (!row.flag || is_set_in_chain(chain.head(), row.flag)));
  }
  return features;
}

Features Features::enabled(const VkDeviceCreateInfo& info, std::uint32_t api_version) {
  auto head = structure<VkPhysicalDeviceFeatures2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2);
  if (info.pEnabledFeatures != nullptr) head.features = *info.pEnabledFeatures;
  const std::span extensions(info.ppEnabledExtensionNames, info.enabledExtensionCount);
  Features features;
  for (const Row& row : kRows) {
    const bool offered = api_version >= row.core_since || is_listed(extensions, row.extension);
    const bool on = !row.flag || is_set_in_chain(&head, row.flag) || is_set_in_chain(info.pNext, row.flag) ||
                    is_set_in_chain(info.pNext, row.alias);
    features.set(row.feature, offered && on);
  }
  return features;
}

Features Features::masked(Tier tier) const {
  if (tier == Tier::Minimum) return {};
  Features result = *this;
  if (tier == Tier::Plain || !has(Feature::MemoryModel)) {
    for (const Feature each : {Feature::CooperativeMatrix, Feature::BFloat16, Feature::BFloat16Matrix}) {
      result.set(each, false);
    }
  }
  return result;
}

bool Features::has_all(std::initializer_list<Feature> features) const {
  return std::ranges::all_of(features, [&](Feature each) { return has(each); });
}

std::vector<const char*> request_features(const Features& features, const Adapter& adapter,
                                          FeatureChain& chain) {
  std::vector<const char*> extensions;
  for (const Row& row : kRows) {
    if (!features.has(row.feature)) continue;
    const VkBool32 on = VK_TRUE;
    if (row.flag) std::memcpy(chain.link(row.flag.type) + row.flag.offset, &on, sizeof on);
    if (adapter.api_version < row.core_since && !is_listed(extensions, row.extension)) {
      extensions.push_back(row.extension);
    }
  }
  // Vulkan demands it of every user of a layered driver, such as MoltenVK.
  constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";
  if (has_extension(adapter.extensions, kPortabilitySubset)) extensions.push_back(kPortabilitySubset);
  return extensions;
}

}  // namespace pumice::gpu
