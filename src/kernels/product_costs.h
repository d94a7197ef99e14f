#pragma once

#include "kernels/product_tiles.h"

namespace pumice::kernels {

/// Counts of what a tile makes the device do, each of which takes some time.
using CostTerms = std::array<double, 29>;

/// Of one invocation.
int estimate_registers(const ProductProblem& problem, const ProductTile& tile);
CostTerms cost_terms(const ProductProblem& problem, const ProductTile& tile, const Capabilities& device);
double estimate_time(const ProductProblem& problem, const ProductTile& tile, const Capabilities& device);

}  // namespace pumice::kernels
