#pragma once

#include <chrono>

#include "arguments.h"
#include "pumice/model.h"
#include "terminal.h"

namespace pumice::cli {

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

DeviceOptions device_options(const Arguments& arguments);
/// Leaves the device unset.
ModelOptions model_options(const Arguments& arguments);
Model load_model(const Arguments& arguments, double* load_ms = nullptr);

/// A model with the inputs to run it on.
class Workload {
 public:
  /// With `may_invent` and no inputs in `arguments`, makes some up.
  Workload(const Arguments& arguments, bool may_invent);

  Model& model() { return model_; }
  double load_ms() const { return load_ms_; }
  /// 1, unless the inputs are series.
  std::size_t step_count() const { return steps_.size(); }
  const std::vector<Input>& inputs(std::size_t step) const { return steps_[step % steps_.size()]; }

  std::vector<Output> run(std::size_t step) { return model_.run(inputs(step), arguments_.method); }
  /// Runs every step in turn from the initial state, and returns the outputs of the last.
  std::vector<Output> run_from_start();
  void warm_up();
  /// Whether timing should go on, after this many runs and this long.
  bool wants_more(std::size_t runs, const Stopwatch& since_start) const;

 private:
  const Arguments& arguments_;
  double load_ms_ = 0;
  Model model_;
  std::vector<Output> values_;
  std::vector<std::vector<Input>> steps_;
};

/// How outputs compare with the files that `--expect` names.
class Comparison {
 public:
  Comparison(const Arguments& arguments, const Model& model, const std::vector<Output>& outputs);

  void print() const;
  void add_to(Json& report) const;
  /// Throws if an output is too far from its file.
  void require_match() const;

 private:
  std::vector<double> errors_;
  std::vector<double> tolerances_;
};

/// A number becomes a tensor of rank 0. Throws for None and strings.
HostTensor as_tensor(const Output& output);
/// Such as "float32[1, 1000]".
std::string describe_tensor(const HostTensor& tensor);

}  // namespace pumice::cli
