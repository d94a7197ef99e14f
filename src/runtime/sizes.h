#pragma once

// Concrete sizes, and the checks on those that come from the caller.

#include <span>
#include <string>

#include "ir/index.h"
#include "pumice/value.h"

namespace pumice::runtime {

using SizesView = std::span<const std::int64_t>;

/// Throws if a size is negative, or the rank or the number of elements is past its limit.
void check_sizes(SizesView sizes);
/// Throws unless `sizes` lie within the bounds in `options`.
void check_bounds(SizesView sizes, const TensorOptions& options);
/// Throws unless the options suit a tensor of these sizes.
void check_options(SizesView sizes, const TensorOptions& options);
/// Throws unless `order` is empty or lists each dimension once.
void check_dim_order(const std::vector<int>& order, std::size_t rank);
/// Counts a negative dimension from the end.
std::size_t checked_dim(std::int64_t dim, std::size_t rank);

std::int64_t numel(SizesView sizes);
std::string to_string(SizesView sizes);
ir::Sizes to_indices(SizesView sizes);

/// Without an owner, replaces the caller's bytes with a copy.
ConstantData owned(ConstantData data);

}  // namespace pumice::runtime
