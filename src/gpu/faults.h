#pragma once

// Failures on demand, so that tests can show that each is reported and leaks nothing.

#include <cstdint>

#include "pumice/device.h"

namespace pumice::gpu {

enum class Fault : std::uint8_t {
  Allocation,  ///< Creating memory, a buffer, an image, a pool or a fence runs out of memory.
  Pipeline,    ///< The driver refuses a pipeline.
  Submission,  ///< A submission runs out of memory.
  DeviceLoss,  ///< A submission loses the device, for good.
};

/// Makes one call of that kind fail, after `skipped` more have succeeded. It replaces any fault still
/// pending.
void inject_fault(const Device& device, Fault fault, int skipped);

/// Withdraws the fault. Returns true if it had not happened yet.
bool cancel_fault(const Device& device);

}  // namespace pumice::gpu
