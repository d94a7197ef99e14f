#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "pumice/plan_files.h"
#include "workload.h"

namespace pumice::cli {
namespace {

constexpr std::size_t kMaxProfiles = 101;

/// The last profile, with the median time of each dispatch, laid end to end.
PlanInfo typical_profile(const std::vector<PlanInfo>& profiles) {
  PlanInfo typical = profiles.back();
  double elapsed_us = 0;
  for (std::size_t i = 0; i < typical.dispatches.size(); ++i) {
    std::vector<double> times;
    for (const PlanInfo& profile : profiles) {
      if (profile.dispatches.size() == typical.dispatches.size())
        times.push_back(profile.dispatches[i].duration_us);
    }
    std::ranges::sort(times);
    typical.dispatches[i].start_us = elapsed_us;
    typical.dispatches[i].duration_us = times[times.size() / 2];
    elapsed_us += typical.dispatches[i].duration_us;
  }
  return typical;
}

/// In thousands of millions a second.
double rate(double amount, double microseconds) { return microseconds > 0 ? amount / microseconds / 1e3 : 0; }

}  // namespace

void profile_command(const Arguments& arguments) {
  Workload workload(arguments, true);
  const Comparison comparison(arguments, workload.model(), workload.run_from_start());
  workload.warm_up();
  std::vector<PlanInfo> profiles;
  for (const Stopwatch timing;
       profiles.size() < kMaxProfiles && workload.wants_more(profiles.size(), timing);) {
    profiles.push_back(workload.model().profile(workload.inputs(profiles.size()), arguments.method));
  }
  const PlanInfo plan = typical_profile(profiles);
  if (!arguments.trace.empty()) save_trace(arguments.trace, plan);

  double total_us = 0;
  for (const DispatchInfo& dispatch : plan.dispatches) total_us += dispatch.duration_us;
  const std::string device = workload.model().device().info().name;
  Json report = {{"device", device}, {"total_us", total_us}, {"dispatches", Json::array()}};
  std::vector<std::vector<std::string>> rows = {
      {"level", "us", "share", "GB/s", "GFLOP/s", "kernel", "operators"}};
  for (const DispatchInfo& dispatch : plan.dispatches) {
    const double share = total_us > 0 ? dispatch.duration_us / total_us : 0;
    const double bandwidth = rate(dispatch.bytes, dispatch.duration_us);
    const double flop_rate = rate(dispatch.flops, dispatch.duration_us);
    report["dispatches"].push_back({{"kernel", dispatch.name},
                                    {"level", dispatch.level},
                                    {"us", dispatch.duration_us},
                                    {"share", share},
                                    {"gb_per_s", bandwidth},
                                    {"gflop_per_s", flop_rate},
                                    {"operators", dispatch.sources}});
    rows.push_back({fmt::to_string(dispatch.level), fmt::format("{:.1f}", dispatch.duration_us),
                    fmt::format("{:.1f}%", 100 * share), fmt::format("{:.1f}", bandwidth),
                    fmt::format("{:.1f}", flop_rate), dispatch.name, summarise_sources(dispatch)});
  }
  if (arguments.json) {
    comparison.add_to(report);
    print_json(report);
  } else {
    print_table(rows, ">>>>><<");
    fmt::println("{} dispatches take {:.1f} us on {} (medians of {} runs)", plan.dispatches.size(), total_us,
                 device, profiles.size());
    comparison.print();
  }
  comparison.require_match();
}

}  // namespace pumice::cli
