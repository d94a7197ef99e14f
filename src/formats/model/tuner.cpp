#include "formats/model/tuner.h"

#include <algorithm>
#include <chrono>
#include <mutex>

#include "base/fail.h"
#include "runtime/kernel_set.h"

namespace pumice::formats {
namespace {

/// Smaller gains are as likely to be noise.
constexpr double kLeastGain = 0.03;
constexpr std::size_t kFewestTimings = 3;
constexpr std::size_t kMostTimings = 31;
constexpr double kTimingSeconds = 0.1;

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// How one problem fared in one round.
struct ProblemTiming {
  std::string variant;  ///< Empty if its dispatches did not all get the same one.
  int dispatches = 0;
  double microseconds = 0;
};

/// One instance of the model, with the kernels that a chooser picks.
class TuningRound {
 public:
  TuningRound(const TuningJob& job, const VariantChooser& choose)
      : job_(job),
        model_(job.instantiate([this, choose](const std::string& problem, const auto& offered) {
          const std::size_t index = choose ? choose(problem, offered) : 0;
          const std::scoped_lock lock(mutex_);
          chosen_[problem + " " + offered.at(index)] = {problem, offered[index]};
          most_variants_ = std::max(most_variants_, offered.size());
          return index;
        })),
        outputs_(run()) {}

  std::size_t most_variants() const { return most_variants_; }

  bool agrees_with(const TuningRound& reference) const {
    const bool half_model = job_.graph.precision == Precision::Float16 || model_.info().exported_as_float16;
    const auto close = [&](const Output& ours, const Output& theirs) {
      const auto* tensor = std::get_if<HostTensor>(&ours);
      if (tensor == nullptr) return true;
      const auto& expected = std::get<HostTensor>(theirs);
      const double usual = half_model || size_of(tensor->dtype()) == 2 ? 1e-2 : 1e-4;
      return tensor->sizes() == expected.sizes() &&
             relative_error(HostTensor(tensor->view(), DType::Float64).elements<double>(),
                            HostTensor(expected.view(), DType::Float64).elements<double>()) <=
                 (job_.options.tolerance > 0 ? job_.options.tolerance : usual);
    };
    return std::ranges::equal(outputs_, reference.outputs_, close);
  }

  std::map<std::string, ProblemTiming> time_problems() {
    std::map<std::string, ProblemTiming> timings;
    std::map<std::string, std::vector<double>> samples;
    sample([&] {
      timings.clear();
      for (const DispatchInfo& dispatch : model_.profile(job_.inputs, job_.method).dispatches) {
        const auto found = chosen_.find(dispatch.name);
        if (found == chosen_.end()) continue;
        const auto& [problem, variant] = found->second;
        ProblemTiming& timing = timings.try_emplace(problem, ProblemTiming{variant}).first->second;
        if (timing.variant != variant) timing.variant.clear();
        ++timing.dispatches;
        timing.microseconds += dispatch.duration_us;
      }
      for (const auto& [problem, timing] : timings) samples[problem].push_back(timing.microseconds);
    });
    for (auto& [problem, timing] : timings) timing.microseconds = median_of(samples[problem]);
    return timings;
  }

  double time_run_ms() {
    std::vector<double> samples;
    sample([&] {
      const auto start = std::chrono::steady_clock::now();
      run();
      samples.push_back(1e3 * seconds_since(start));
    });
    return median_of(samples);
  }

 private:
  std::vector<Output> run() { return model_.run(job_.inputs, job_.method); }

  /// State is reset as it goes, or a model that advances its own position would run out of cache.
  void sample(const std::function<void()>& measure) {
    const auto warming = std::chrono::steady_clock::now();
    while (seconds_since(warming) < job_.options.warmup_seconds) {
      model_.reset_state();
      run();
    }
    model_.reset_state();
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t count = 0; count < kMostTimings; ++count) {
      if (count >= kFewestTimings && seconds_since(start) > kTimingSeconds) break;
      measure();
    }
  }

  const TuningJob& job_;
  std::mutex mutex_;
  /// The problem and the variant, by the name that their dispatch gets.
  std::map<std::string, std::pair<std::string, std::string>> chosen_;
  std::size_t most_variants_ = 1;
  Model model_;
  std::vector<Output> outputs_;
};

}  // namespace

TuneReport tune_variants(const TuningJob& job, runtime::TunedVariants& variants) {
  require(job.options.variants >= 1, "tune: the number of variants must be at least 1, not {}",
          job.options.variants);
  TuningRound defaults(job, {});
  std::map<std::string, TunedKernel> kernels;
  for (const auto& [problem, timing] : defaults.time_problems()) {
    kernels[problem] = {problem,           timing.variant,      timing.variant,
                        timing.dispatches, timing.microseconds, timing.microseconds};
  }

  TuneReport report;
  report.rounds = std::min(job.options.variants, static_cast<int>(defaults.most_variants()));
  for (int rank = 1; rank < report.rounds; ++rank) {
    runtime::report_progress(job.graph, {"tuning", rank, report.rounds});
    TuningRound round(job, [rank](const std::string&, const std::vector<std::string>& offered) {
      return std::cmp_less(rank, offered.size()) ? static_cast<std::size_t>(rank) : 0;
    });
    if (!round.agrees_with(defaults)) {
      ++report.rejected_rounds;
      continue;
    }
    for (const auto& [problem, timing] : round.time_problems()) {
      const auto found = kernels.find(problem);
      if (found == kernels.end()) continue;
      TunedKernel& kernel = found->second;
      if (timing.variant.empty() || timing.variant == kernel.default_variant ||
          timing.dispatches != kernel.dispatches ||
          timing.microseconds >= std::min(kernel.best_us, (1 - kLeastGain) * kernel.default_us)) {
        continue;
      }
      kernel.best_variant = timing.variant;
      kernel.best_us = timing.microseconds;
    }
  }

  runtime::TunedVariants winners;
  for (const auto& [problem, kernel] : kernels) {
    variants.erase(problem);
    if (kernel.best_variant == kernel.default_variant) continue;
    winners[problem] = kernel.best_variant;
    report.kernels.push_back(kernel);
  }
  report.default_ms = report.tuned_ms = defaults.time_run_ms();
  if (!winners.empty()) {
    // Kernels that are right and fast one at a time must be so together too.
    TuningRound together(job, runtime::prefer_variants(winners));
    if (together.agrees_with(defaults)) report.tuned_ms = std::min(report.default_ms, together.time_run_ms());
    if (report.tuned_ms < report.default_ms) {
      variants.merge(winners);
    } else {
      report.kernels.clear();
    }
  }
  runtime::report_progress(job.graph, {"tuning", report.rounds, report.rounds});
  return report;
}

}  // namespace pumice::formats
