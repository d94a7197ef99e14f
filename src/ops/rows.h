// Scanning, sorting and searching along the last dimension.
#pragma once

#include "ops/tensors.h"

namespace pumice::ops {

/// Makes the dimension that the argument dim names the last, and puts it back. Rank 0 counts as one row.
Tensor rows_along_dim(Context& op, const Tensor& tensor);
Tensor rows_back_along_dim(Context& op, const Tensor& rows);

/// The running reduction, each element included. It starts afresh wherever `segments` changes, which has
/// sorted rows and broadcasts to `rows`.
Tensor scan_rows(Context& op, const Tensor& rows, Reduction reduction,
                 const std::optional<Tensor>& segments = {});
/// For each element in row-major order, how many up to it are not zero.
Tensor running_count(Context& op, const Tensor& mask);

/// The int32 positions that sort each row, or the first `count` of them. Equal elements keep their order, and
/// NaN is the largest value.
Tensor sorting_order(Context& op, const Tensor& rows, bool descending,
                     const std::optional<Index>& count = {});

/// By binary search, how many of `length` positions pass a test that all passing positions precede.
Expr count_passing(Context& op, const Index& length, FunctionRef<Expr(const Index&)> passes);

/// The element of each row at a position that is read from `positions`.
Expr take_from_row(const Tensor& rows, const Tensor& positions, const Coords& at);

}  // namespace pumice::ops
