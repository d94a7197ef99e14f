#pragma once

#include <string>
#include <vector>

namespace pumice {

struct TuneOptions {
  /// How many variants of each kernel to try, in the cost model's order. Each costs one load of the model.
  int variants = 16;
  /// Before each timing, to raise the device's clock.
  double warmup_seconds = 0.3;
  /// The relative L2 difference that an output may have from the default kernels'. Zero means 1e-4, or 1e-2
  /// for a model in 16-bit floats.
  double tolerance = 0;
};

/// The kernels of a model that solve one problem, such as a product of one size.
struct TunedKernel {
  std::string problem;
  std::string default_variant;
  std::string best_variant;
  int dispatches = 0;
  double default_us = 0;  ///< Of all those dispatches.
  double best_us = 0;
};

struct TuneReport {
  std::vector<TunedKernel> kernels;  ///< Those for which another variant won.
  double default_ms = 0;             ///< A whole run, from host input to host output.
  double tuned_ms = 0;
  int rounds = 0;  ///< Each tries one variant of every kernel.
  /// Rounds that were set aside because an output changed by more than the tolerance.
  int rejected_rounds = 0;
  bool saved = false;  ///< False if the kernel cache is off or cannot be written.
};

}  // namespace pumice
