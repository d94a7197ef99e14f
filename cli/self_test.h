#pragma once

#include <string>
#include <vector>

#include "pumice/device.h"

namespace pumice::cli {

struct SelfTestResult {
  std::string name;
  double error = 0;     ///< Relative L2, against the same sums on the host.
  std::string failure;  ///< Empty if it passed.
};

/// Runs one small case of each main kernel family, in fp32 and in fp16.
std::vector<SelfTestResult> run_self_test(const Device& device);

}  // namespace pumice::cli
