#pragma once

#include "kernels/product_tiles.h"

namespace pumice::kernels {

/// Counts of what a tile makes the device do, each of which takes some time. The last three groups overlap.
struct CostTerms {
  /// Launching, and code that a kernel's first run fetches from memory.
  std::array<double, 5> fixed;
  /// Instructions, and loads from the multiprocessor's own cache.
  std::array<double, 18> issue;
  /// Kibibytes from the shared cache, and mebibytes of weights from memory.
  std::array<double, 2> traffic;
  /// What one team does in order, for each wave of workgroups.
  std::array<double, 14> latency;
};

/// Kernels that behave alike, and share their weights.
enum class CostClass : std::uint8_t { Plain, Split, Half, Int8, FewRows, Packed, PackedFewRows };

CostClass cost_class(const ProductProblem& problem, const ProductTile& tile);
/// Of one invocation.
int estimate_registers(const ProductProblem& problem, const ProductTile& tile);
CostTerms cost_terms(const ProductProblem& problem, const ProductTile& tile, const Capabilities& device);
double estimate_time(const ProductProblem& problem, const ProductTile& tile, const Capabilities& device);

}  // namespace pumice::kernels
