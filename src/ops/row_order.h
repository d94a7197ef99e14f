#pragma once

#include "ops/tensors.h"

namespace pumice::ops {

/// The int32 positions that sort each row, or the first `count` of them. Equal elements keep their order, and
/// NaN is the largest value.
Tensor sorting_order(Context& op, const Tensor& rows, bool descending,
                     const std::optional<Index>& count = {});

}  // namespace pumice::ops
