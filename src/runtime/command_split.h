#pragma once

#include <span>
#include <vector>

#include "kernels/dispatch.h"
#include "pumice/graph_options.h"

namespace pumice::runtime {

/// Divides a run into command buffers, by the thresholds in `options` and so that none runs long enough to
/// meet a driver's watchdog. Returns where each one ends.
std::vector<std::size_t> split_into_commands(std::span<const kernels::Dispatch* const> dispatches,
                                             const GraphOptions& options, const Capabilities& capabilities);

}  // namespace pumice::runtime
