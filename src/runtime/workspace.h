#pragma once

#include "runtime/program.h"
#include "runtime/weight_cache.h"

namespace pumice::runtime {

/// What the plans of one graph have in common.
struct Workspace {
  Workspace(const Device& device, const Program& graph_program, const GraphOptions& graph_options);

  /// Activations do not outlive a run, so plans share arenas that are large enough. `taken` are not offered
  /// again.
  std::shared_ptr<const gpu::Buffer> arena(std::int64_t bytes,
                                           std::span<const std::shared_ptr<const gpu::Buffer>> taken);
  std::int64_t arena_bytes() const;
  /// Throws if a kernel met an index out of range, and clears the status for the next run.
  void check_status() const;
  void clear_status() const;
  /// Call once the program is complete.
  void index_constants();
  const ConstantData* constant_at(const std::byte* address) const;

  const Program& program;
  const GraphOptions& options;
  Allocator allocator;
  std::shared_ptr<WeightCache> weights;
  gpu::Buffer status;
  /// Bound where a tensor has no memory.
  gpu::Buffer placeholder;
  /// Keeps every constant of the program alive.
  std::shared_ptr<const void> constants_owner;
  GraphStats totals;

 private:
  std::vector<std::weak_ptr<const gpu::Buffer>> arenas_;
  std::map<const std::byte*, const ConstantData*> constants_;
};

}  // namespace pumice::runtime
