// The sliding window of convolution and pooling.
#pragma once

#include "ops/tensors.h"

namespace pumice::ops {

struct Window {
  Sizes kernel;
  std::vector<std::int64_t> stride;
  std::vector<std::int64_t> dilation;
  std::vector<std::int64_t> padding;
  std::vector<std::int64_t> padding_after;

  int rank() const { return static_cast<int>(kernel.size()); }
  /// The distance that the kernel covers.
  Index span(int dim) const { return (kernel[dim] - 1) * dilation[dim] + 1; }
  Sizes output_sizes(Context& op, const Sizes& input, bool ceil_mode = false) const;
  /// The input position under a tap. It may lie in the padding.
  Coords source(const Coords& output, const Coords& tap) const;
};

/// From the arguments stride (the kernel's size if empty), padding (or "same" or "valid") and dilation.
Window read_window(Context& op, const Sizes& kernel);

/// A list of `rank` sizes that may be symbolic. A single one stands for all.
Sizes spatial_sizes(Context& op, std::string_view name, int rank);

/// Kernels find positions in 32 bits.
void require_addressable(Context& op, const Index& extent);

}  // namespace pumice::ops
