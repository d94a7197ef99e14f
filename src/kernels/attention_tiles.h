#pragma once

#include "kernels/tile_choice.h"
#include "kernels/unit.h"

namespace pumice::kernels {

/// What the choice of a tile depends on, at the hinted sizes. Rows are queries times the heads that share a
/// key.
struct AttentionProblem {
  std::int64_t batch = 1;
  std::int64_t rows = 1;
  std::int64_t keys = 1;
  std::int64_t depth = 1;
  std::int64_t features = 1;
  DType operand = DType::Float32;
  /// Queries skip different numbers of keys, as under a causal mask.
  bool is_uneven = false;
};

/// The constants of attention.comp.
struct AttentionTile {
  Unit unit;
  int tile_m = 1;
  int teams_m = 1;
  int splits = 1;
  int key_units = 1;
  int step_units = 1;
  /// Features come in runs, of which a lane loads one vector for each key.
  int run_units = 1;
  int runs = 1;

  int threads() const { return teams_m * splits * unit.lanes(); }
  int rows() const { return teams_m * tile_m * unit.m; }
  int features() const { return runs * run_units * unit.n; }
};

std::string to_string(const AttentionProblem& problem);
std::string to_string(const AttentionTile& tile);

/// The tiles that the device can run, the one that the cost model likes best first.
std::vector<AttentionTile> rank_tiles(const AttentionProblem& problem, const Target& target);

/// For each entry of a left operand, the sum of the same lane that has its place. Empty if some have none.
std::vector<int> sums_as_operand(const MatrixUnit& unit);

}  // namespace pumice::kernels
