#include "runtime/command_split.h"

#include <algorithm>

namespace pumice::runtime {
namespace {

// Rates that a slow phone's compute unit still reaches, and an eighth of the shortest known watchdog.
constexpr double kSlowFlopsPerSecond = 10e9;
constexpr double kSlowBytesPerSecond = 1e9;
constexpr double kMostSecondsPerSubmission = 0.25;

double slow_seconds(const Work& dispatch, const Capabilities& capabilities) {
  return std::max(dispatch.flops / kSlowFlopsPerSecond, dispatch.bytes / kSlowBytesPerSecond) /
         std::max(capabilities.compute_units, 1);
}

}  // namespace

Work largest_work(const passes::Dispatch& dispatch, const ir::Graph& graph) {
  double growth = 1;
  for (const kernels::Binding& binding : dispatch.bindings) {
    const ir::TensorInfo& tensor = graph[binding.tensor];
    const std::int64_t now = std::max<std::int64_t>(graph.symbols.hint(ir::product(tensor.sizes)), 1);
    growth = std::max(
        growth, static_cast<double>(ir::product(tensor.bounds).constant_term()) / static_cast<double>(now));
  }
  return {dispatch.flops * growth, dispatch.bytes * growth};
}

std::vector<std::size_t> split_into_commands(std::span<const Work> dispatches, const GraphOptions& options,
                                             const Capabilities& capabilities) {
  const std::size_t count = dispatches.size();
  const auto threshold = [&](int option, std::size_t otherwise) {
    return option > 0 ? static_cast<std::size_t>(option) : otherwise;
  };
  std::size_t later = threshold(options.execute_threshold_node_count, count);
  std::size_t first = threshold(options.execute_initial_threshold_node_count, later);
  if (options.execute_max_cmds == 1) first = count;
  if (options.execute_max_cmds > 1 && count > first) {
    const auto later_buffers = static_cast<std::size_t>(options.execute_max_cmds - 1);
    later = std::max(later, (count - first + later_buffers - 1) / later_buffers);
  }

  std::vector<std::size_t> ends;
  std::size_t begin = 0;
  double seconds = 0;
  for (std::size_t index = 0; index < count; ++index) {
    const double added = slow_seconds(dispatches[index], capabilities);
    const bool full = index - begin == (ends.empty() ? first : later);
    if (index > begin && (full || seconds + added > kMostSecondsPerSubmission)) {
      ends.push_back(begin = index);
      seconds = 0;
    }
    seconds += added;
  }
  if (count > 0) ends.push_back(count);
  return ends;
}

}  // namespace pumice::runtime
