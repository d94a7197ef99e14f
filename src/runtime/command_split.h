#pragma once

#include <span>
#include <vector>

#include "passes/schedule.h"
#include "pumice/graph_options.h"

namespace pumice::runtime {

struct Work {
  double flops = 0;
  double bytes = 0;
};

/// Roughly the most that a dispatch does, at the bounds of its tensors' sizes.
Work largest_work(const passes::Dispatch& dispatch, const ir::Graph& graph);

/// Divides a run into command buffers, by the thresholds in `options` and so that none runs long enough to
/// meet a driver's watchdog. Returns where each one ends.
std::vector<std::size_t> split_into_commands(std::span<const Work> dispatches, const GraphOptions& options,
                                             const Capabilities& capabilities);

}  // namespace pumice::runtime
