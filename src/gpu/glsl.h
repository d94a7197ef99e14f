#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gpu/disk_cache.h"

namespace pumice::gpu {

/// Compiles a compute shader for a device of that Vulkan version. An error quotes the lines at fault.
std::vector<std::uint32_t> compile_glsl(const std::string& name, const std::string& source,
                                        std::uint32_t api_version);

/// Covers the source, all that it includes and the compiler's version.
Digest digest_glsl(const std::string& source);

}  // namespace pumice::gpu
