#pragma once

#include <vector>

#include "formats/program.h"

namespace pumice::formats {

/// Where a method's jumps lead, and which values must survive them. Positions index its instructions.
class ControlFlow {
 public:
  explicit ControlFlow(const Method& method);

  /// The position after the label.
  std::size_t target_of(const Jump& jump) const { return labels_[static_cast<std::size_t>(jump.label)] + 1; }
  bool starts_loop(const Label& label) const { return loop_starts_[static_cast<std::size_t>(label.id)]; }

  /// For each slot, whether its present value may be read once the run is at `position`. It errs toward true.
  std::vector<bool> live_at(std::size_t position) const;

 private:
  const Method& method_;
  std::vector<std::size_t> labels_;
  std::vector<bool> loop_starts_;
};

}  // namespace pumice::formats
