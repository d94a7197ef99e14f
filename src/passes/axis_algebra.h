#pragma once

#include "ir/rewrite.h"

namespace pumice::passes {

/// Axes cut into digits, so that an index on them has no quotient or remainder left.
struct Refinement {
  /// The digits of each original axis, most significant first. Each is a fresh axis.
  std::vector<ir::Coords> digits;

  /// The original axes in terms of the digits.
  ir::Coords originals() const;
  ir::Coords all_digits() const;
};

/// Cuts axes where `indices` divide them by a factor of their extent. Other divisions stay.
Refinement refine_axes(ir::Graph& graph, const ir::Coords& axes, const ir::Coords& indices);

/// If `coords`, as a function of `axes`, reaches each element of a tensor of `sizes` exactly once: the values
/// of the axes that reach the element at `target`.
std::optional<ir::Coords> invert(ir::Graph& graph, const ir::Coords& axes, const ir::Coords& coords,
                                 const ir::Sizes& sizes, const ir::Coords& target);

}  // namespace pumice::passes
