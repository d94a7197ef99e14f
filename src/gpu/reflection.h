#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "gpu/features.h"

namespace pumice::gpu {

/// What a SPIR-V module asks of the device and of those who dispatch it.
struct Reflection {
  struct Slot {
    std::uint32_t binding = 0;
    VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    int image_dimensions = 0;  ///< Zero for a buffer.
  };
  struct Need {
    Feature feature;
    const char* description;
  };

  std::vector<Slot> slots;  ///< By binding.
  std::vector<Need> needs;
  std::array<std::uint32_t, 3> workgroup = {1, 1, 1};
  std::uint64_t shared_bytes =
      0;  ///< Arrays sized by an expression of specialisation constants are left out.
  bool uses_push_constants = false;
  bool uses_subgroups = false;
};

/// Checks the module's structure and its interface, but is no validator: a shader is code, and must be
/// trusted.
Reflection reflect(const std::string& name, std::span<const std::uint32_t> spirv,
                   std::span<const std::uint32_t> specialization);

}  // namespace pumice::gpu
