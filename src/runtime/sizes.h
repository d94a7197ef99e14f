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
/// Throws unless a tensor with this rank and these options can take `sizes`.
void check_resize(SizesView sizes, std::size_t rank, const TensorOptions& options);
void check_bounds(std::int64_t value, const SymIntOptions& options);
/// Throws unless the options suit a tensor of these sizes.
void check_options(SizesView sizes, const TensorOptions& options);
/// Throws unless `order` is empty or lists each dimension once.
void check_dim_order(const std::vector<int>& order, std::size_t rank);
/// Counts a negative dimension from the end.
std::size_t checked_dim(std::int64_t dim, std::size_t rank);

/// A bound this far above the present size stands for "no bound", and is not worth memory.
bool is_remote_bound(std::int64_t bound, std::int64_t size);

std::int64_t numel(SizesView sizes);
std::string to_string(SizesView sizes);
ir::Sizes to_indices(SizesView sizes);

/// Without an owner, replaces the caller's bytes with a copy.
ConstantData owned(ConstantData data);

}  // namespace pumice::runtime
