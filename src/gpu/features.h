#pragma once

// The optional Vulkan features that kernels use: which a device has, and how to turn them on.

#include <array>
#include <bitset>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <vector>

#include "gpu/instance.h"

namespace pumice::gpu {

enum class Feature : std::uint8_t {
  Int16,
  Int64,
  Float64,
  ExtendedImageFormats,
  Storage16,
  Storage8,
  Float16,
  Int8,
  FloatControls,
  MemoryModel,
  MemoryModelDeviceScope,
  SubgroupExtendedTypes,
  SubgroupSizeControl,
  FullSubgroups,
  TimelineSemaphore,
  IntegerDotProduct,
  PipelineRobustness,
  CooperativeMatrix,
  BFloat16,
  BFloat16Matrix,
  HostMemoryImport,
  Count,
};

class Features {
 public:
  /// All that the adapter offers.
  static Features supported(const Instance& instance, const Adapter& adapter);

  /// All that an application turned on.
  static Features enabled(const VkDeviceCreateInfo& info, std::uint32_t api_version);

  Features masked(Tier tier) const;

  bool has(Feature feature) const { return bits_[static_cast<std::size_t>(feature)]; }
  bool has_all(std::initializer_list<Feature> features) const;
  std::uint64_t bits() const { return bits_.to_ullong(); }

 private:
  void set(Feature feature, bool value) { bits_[static_cast<std::size_t>(feature)] = value; }

  std::bitset<static_cast<std::size_t>(Feature::Count)> bits_;
};

/// A chain of feature structures, which begins with a VkPhysicalDeviceFeatures2.
class FeatureChain {
 public:
  FeatureChain() = default;
  FeatureChain(const FeatureChain&) = delete;
  FeatureChain& operator=(const FeatureChain&) = delete;

  /// The start of the structure of that type, which is added if need be.
  std::byte* link(VkStructureType type);
  VkPhysicalDeviceFeatures2* head() { return &head_; }

 private:
  struct Link {
    VkBaseOutStructure header;
    std::array<VkBool32, 8> flags;
  };
  VkPhysicalDeviceFeatures2 head_ =
      structure<VkPhysicalDeviceFeatures2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2);
  std::map<VkStructureType, Link> links_;
};

/// Turns `features` on in `chain`, and returns the device extensions that they need.
std::vector<const char*> request_features(const Features& features, const Adapter& adapter,
                                          FeatureChain& chain);

}  // namespace pumice::gpu
