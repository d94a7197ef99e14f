// Rows along the last dimension, and searching in them.
#pragma once

#include "ops/tensors.h"

namespace pumice::ops {

/// The place in the same row as `at`.
Coords in_row(const Coords& at, const Index& position);

/// Makes the dimension that the argument dim names the last, and puts it back. Rank 0 counts as one row.
Tensor rows_along_dim(Context& op, const Tensor& tensor);
Tensor rows_back_along_dim(Context& op, const Tensor& rows);

/// By binary search, how many of `length` positions pass a test that all passing positions precede.
Expr count_passing(Context& op, const Index& length, FunctionRef<Expr(const Index&)> passes);

/// The element of each row at a position that is read from `positions`.
Expr take_from_row(const Tensor& rows, const Tensor& positions, const Coords& at);

}  // namespace pumice::ops
