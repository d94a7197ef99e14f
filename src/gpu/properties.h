#pragma once

#include <string>

#include "gpu/features.h"
#include "pumice/capabilities.h"

namespace pumice::gpu {

/// What the driver says of a device, given the features in use.
struct Properties {
  Capabilities capabilities;  ///< With no matrix units: those are measured later.
  bool can_require_subgroup_size = false;
  /// Of host memory that the device can import. Zero if it cannot.
  std::size_t import_alignment = 0;
  double nanoseconds_per_tick = 1;
  std::uint32_t timestamp_bits = 0;
  std::string identity;  ///< Differs between devices and between builds of a driver.
};

Properties query_properties(const Instance& instance, const Adapter& adapter, const Features& features,
                            Tier tier);

}  // namespace pumice::gpu
