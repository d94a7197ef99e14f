#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "workload.h"

namespace pumice::cli {

void bench_command(const Arguments& arguments) {
  Workload workload(arguments, true);
  const Stopwatch first_run;
  workload.run(0);
  const double first_run_ms = first_run.milliseconds();
  workload.warm_up();

  const GraphStats before = workload.model().stats();
  std::vector<double> times;
  for (const Stopwatch timing; workload.wants_more(times.size(), timing);) {
    const Stopwatch run;
    workload.run(times.size());
    times.push_back(run.milliseconds());
  }
  const GraphStats stats = workload.model().stats();
  std::ranges::sort(times);
  const double median_ms = times[times.size() / 2];
  const double p90_ms = times[times.size() * 9 / 10];
  const std::int64_t waits = (stats.waits - before.waits) / std::ssize(times);

  const Comparison comparison(arguments, workload.model(),
                              arguments.expected.empty() ? std::vector<Output>() : workload.run_from_start());
  const std::string device = workload.model().device().info().name;
  if (arguments.json) {
    Json report = {{"device", device},
                   {"load_ms", workload.load_ms()},
                   {"first_run_ms", first_run_ms},
                   {"median_ms", median_ms},
                   {"p90_ms", p90_ms},
                   {"min_ms", times.front()},
                   {"runs", times.size()},
                   {"dispatches", stats.dispatches},
                   {"barriers", stats.barriers},
                   {"waits", waits},
                   {"pipelines", stats.pipelines},
                   {"recordings_while_timed", stats.recordings - before.recordings},
                   {"allocations_while_timed", stats.allocations - before.allocations},
                   {"weight_bytes", stats.weight_bytes},
                   {"activation_bytes", stats.activation_bytes},
                   {"state_bytes", stats.state_bytes},
                   {"device_bytes", stats.device_bytes}};
    comparison.add_to(report);
    print_json(report);
  } else {
    print_table(
        {{"device", device},
         {"load", fmt::format("{:.1f} ms, {} pipelines", workload.load_ms(), stats.pipelines)},
         {"first run", fmt::format("{:.3f} ms", first_run_ms)},
         {"median", fmt::format("{:.3f} ms over {} runs", median_ms, times.size())},
         {"p90", fmt::format("{:.3f} ms", p90_ms)},
         {"dispatches", fmt::format("{}, with {} barriers and {} wait{}", stats.dispatches, stats.barriers,
                                    waits, waits == 1 ? "" : "s")},
         {"memory", fmt::format("{} (weights {}, activations {}, state {})", format_bytes(stats.device_bytes),
                                format_bytes(stats.weight_bytes), format_bytes(stats.activation_bytes),
                                format_bytes(stats.state_bytes))}},
        "<<");
    comparison.print();
  }
  comparison.require_match();
}

}  // namespace pumice::cli
