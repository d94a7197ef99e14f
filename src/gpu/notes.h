#pragma once

// Small things that the layers above have learnt about a device, kept in its disk cache.

#include <string>
#include <string_view>

#include "pumice/device.h"

namespace pumice::gpu {

/// Empty if there is none for this driver, tier and version of Pumice.
std::string load_note(const Device& device, std::string_view name);

/// Returns whether it was kept.
bool store_note(const Device& device, std::string_view name, std::string_view text);

}  // namespace pumice::gpu
