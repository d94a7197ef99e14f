#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "workload.h"

namespace pumice::cli {

void tune_command(const Arguments& arguments) {
  Workload workload(arguments, true);
  const TuneReport tuning =
      workload.model().tune(workload.inputs(workload.step_count() - 1), arguments.method,
                            {.variants = arguments.variants, .tolerance = arguments.tolerance});
  const Comparison comparison(arguments, workload.model(), workload.run_from_start());

  Json report = {{"device", workload.model().device().info().name},
                 {"default_ms", tuning.default_ms},
                 {"tuned_ms", tuning.tuned_ms},
                 {"rounds", tuning.rounds},
                 {"rejected_rounds", tuning.rejected_rounds},
                 {"saved", tuning.saved},
                 {"kernels", Json::array()}};
  std::vector<std::vector<std::string>> rows = {
      {"default us", "best us", "dispatches", "problem", "best variant"}};
  for (const TunedKernel& kernel : tuning.kernels) {
    report["kernels"].push_back({{"problem", kernel.problem},
                                 {"default_variant", kernel.default_variant},
                                 {"best_variant", kernel.best_variant},
                                 {"dispatches", kernel.dispatches},
                                 {"default_us", kernel.default_us},
                                 {"best_us", kernel.best_us}});
    rows.push_back({fmt::format("{:.1f}", kernel.default_us), fmt::format("{:.1f}", kernel.best_us),
                    fmt::to_string(kernel.dispatches), kernel.problem, kernel.best_variant});
  }
  if (arguments.json) {
    comparison.add_to(report);
    print_json(report);
  } else {
    if (!tuning.kernels.empty()) print_table(rows, ">>><<");
    fmt::println("a run takes {:.3f} ms with the default kernels and {:.3f} ms with the best of {} variants",
                 tuning.default_ms, tuning.tuned_ms, tuning.rounds);
    if (tuning.rejected_rounds > 0)
      fmt::println("{} of them changed the output, and were set aside", tuning.rejected_rounds);
    comparison.print();
  }
  comparison.require_match();
  if (!tuning.saved)
    throw Error(ErrorKind::Io, "the result was not saved: the kernel cache is off or cannot be written");
}

}  // namespace pumice::cli
