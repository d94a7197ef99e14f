#pragma once

#include "ops/tensors.h"

namespace pumice::ops {

/// The running reduction, each element included. It starts afresh wherever `segments` changes, which has
/// sorted rows and broadcasts to `rows`.
Tensor scan_rows(Context& op, const Tensor& rows, Reduction reduction,
                 const std::optional<Tensor>& segments = {});
/// For each element in row-major order, how many up to it are not zero.
Tensor running_count(Context& op, const Tensor& mask);

}  // namespace pumice::ops
