// The parts of a tensor that a view reads and that its scatter counterpart writes.
#pragma once

#include "ops/tensors.h"

namespace pumice::ops {

struct Slice {
  int dim = 0;
  Index start;
  Index length;
  std::int64_t step = 1;

  Sizes sizes(const Tensor& whole) const { return replaced(whole.sizes, dim, length); }
  Coords source(const Coords& at) const { return replaced(at, dim, start + at[dim] * step); }
};

/// From the arguments dim, start, end and step, clamped as Python's slices are.
Slice read_slice(Context& op);
/// The one position that the arguments dim and index name.
Slice read_selection(Context& op);

struct Diagonal {
  int row_dim = 0;
  int column_dim = 1;
  std::int64_t offset = 0;
  /// The other dimensions, then the diagonal.
  Sizes sizes;

  Coords source(const Coords& at) const;
};

/// From the arguments offset, dim1 and dim2.
Diagonal read_diagonal(Context& op);

/// The strides count elements of the input in row-major order.
struct Strided {
  Sizes sizes;
  Sizes strides;
  Index offset;

  Index address(const Coords& at) const;
};

/// From the arguments size, stride and storage_offset.
Strided read_strided(Context& op);

}  // namespace pumice::ops
