#pragma once

#include "base/powers.h"
#include "kernels/kernel.h"

namespace pumice::kernels {

/// How far apart in memory two elements are when `axis` goes from 0 to `step`, at the hinted sizes.
std::int64_t stride_along(const ir::Graph& graph, ir::TensorId tensor, const ir::Coords& coords,
                          const ir::Index& axis, std::int64_t step = 1);

/// The load of the largest tensor, or an empty expression.
ir::Expr main_load(const ir::Graph& graph, const ir::Expr& expr);

/// The axes that are not of extent 1, from the one that moves furthest in the tensor to the one that moves
/// least.
ir::Coords in_memory_order(const ir::Graph& graph, ir::TensorId tensor, const ir::Coords& coords,
                           ir::Coords axes);

/// Whether a reduction runs over a neighbourhood of each output, as in a convolution or a pooling.
bool is_window(const ir::Expr& reduce);

/// The reductions of a map that several invocations should share, inner ones first. If there are none the map
/// kernel runs it.
std::vector<ir::Expr> shared_reductions(const ir::Graph& graph, const ir::Node& node);

/// The product of the extents of `axes`, at the hinted sizes.
std::int64_t count_points(const ir::Graph& graph, const ir::Coords& axes);

/// The same for choosing a tile that will serve other sizes too: no less than a quarter of the bound.
std::int64_t typical_count(const ir::Graph& graph, const ir::Coords& axes);

}  // namespace pumice::kernels
