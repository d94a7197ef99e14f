#pragma once

#include "formats/model/output_pool.h"
#include "formats/model/piece.h"

namespace pumice::formats {

/// Runs one method, building each of its pieces when a run first reaches it.
class MethodRunner {
 public:
  MethodRunner(const Method& method, GraphOptions options, std::span<const DeviceTensor> states);

  /// Whether the first graph is the same whatever the inputs, so that it can be compiled before any run.
  bool has_fixed_start() const;
  /// Compiles the first graph for the sizes that the method was exported with.
  void prepare();

  /// With `profile`, appends to it the dispatches of the run and their times.
  std::vector<Output> run(std::span<const Input> inputs, PlanInfo* profile = nullptr);

  PlanInfo plan_info();
  /// Adds to the totals. Leaves out weights and state, which methods share.
  void add_stats(GraphStats& stats, bool ran_last) const;

 private:
  void begin(std::span<const Input> inputs);
  Piece& piece_at(std::size_t start, std::span<const Input> inputs);
  void feed(Piece& piece, std::span<const Input> inputs);
  std::vector<Output> run_pieces(std::span<const Input> inputs, PlanInfo* profile);
  void count_turn();
  /// A .pte says that an input may be smaller than its bound, but not in which dimensions.
  void blame_fixed_dimension(std::span<const Input> inputs);

  const Method& method_;
  ControlFlow flow_;
  std::vector<bool> live_at_start_;
  GraphOptions options_;
  std::span<const DeviceTensor> states_;
  OutputPool pool_;
  Frame frame_;
  std::map<std::size_t, Piece> pieces_;
  std::int64_t turns_ = 0;
};

}  // namespace pumice::formats
