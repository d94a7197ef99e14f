#pragma once

#include <functional>

#include "gpu/faults.h"
#include "gpu/support.h"

namespace pumice::gpu::test {

struct FaultSweep {
  int injected = 0;
  int reported = 0;  ///< The rest were recovered from.
};

/// Runs `work` again and again, failing each of its calls of one kind in turn. Each failure must leak
/// nothing, and either be recovered from or give an error of kind `expected`.
inline FaultSweep fail_each_call(const Device& device, Fault fault, ErrorKind expected,
                                 const std::function<void()>& work) {
  const DeviceUsage before = device.usage();
  for (FaultSweep sweep;; ++sweep.injected) {
    SCOPED_TRACE("fault in call " + std::to_string(sweep.injected));
    inject_fault(device, fault, sweep.injected);
    try {
      work();
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), expected) << error.what();
      ++sweep.reported;
    }
    const bool past_the_last_call = cancel_fault(device);
    EXPECT_EQ(device.usage().live_objects, before.live_objects);
    EXPECT_EQ(device.usage().allocated_bytes, before.allocated_bytes);
    if (past_the_last_call) return sweep;
  }
}

}  // namespace pumice::gpu::test
