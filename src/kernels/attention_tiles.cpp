#include "kernels/attention_tiles.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "kernels/access_pattern.h"

namespace pumice::kernels {
namespace {

constexpr int kMostPlainLanes = 32;

/// Cycles of one multiprocessor.
constexpr double kMatrixProductCycles = 1.0 / 1100;
constexpr double kPlainProductCycles = 1.0 / 40;
constexpr double kScoreCycles = 1.0 / 9;
constexpr double kNearByteCycles = 1.0 / 60;
constexpr double kFarByteCycles = 1.0 / 36;
constexpr double kStepLatency = 700;
constexpr double kStartLatency = 1200;
/// For the code of each unit of scores, which a first run fetches from memory.
constexpr double kCodeCycles = 450;

Unit attention_unit(const AttentionProblem& problem, const Target& target) {
  const std::optional<Unit> unit = matrix_unit(problem.operand, target);
  if (unit && !sums_as_operand(*unit).empty()) return *unit;
  return plain_unit(DType::Float32, std::min(kMostPlainLanes, ceil_power_of_two(problem.rows)), 1, target);
}

int attention_registers(const AttentionProblem& problem, const AttentionTile& tile) {
  const Unit& unit = tile.unit;
  const int sums = elements_of(unit.c);
  const int feature_units = tile.runs * tile.run_units;
  const auto depth_units = static_cast<int>(std::min<std::int64_t>(problem.depth, 128) + unit.k - 1) / unit.k;
  const int operands = unit.is_matrix()
                           ? (tile.tile_m * depth_units * elements_of(unit.a) +
                              tile.key_units * (feature_units + tile.step_units) * elements_of(unit.b)) /
                                 unit.per_word()
                           : 64;
  const int planes =
      unit.kind == Unit::Kind::SplitMatrix ? tile.tile_m * depth_units * elements_of(unit.a) / 2 : 0;
  return tile.tile_m * (feature_units + tile.key_units) * sums + operands + planes + 32;
}

int attention_shared_bytes(const AttentionTile& tile) {
  const int words = tile.runs * tile.run_units * elements_of(tile.unit.c) + 2 * held_along(tile.unit.c, kRow);
  return tile.splits == 1 ? 0 : tile.threads() * words * 4;
}

double attention_cycles(const AttentionProblem& problem, const AttentionTile& tile,
                        const Capabilities& device) {
  const Unit& unit = tile.unit;
  const auto parts = [](std::int64_t amount, double step) {
    return std::ceil(static_cast<double>(amount) / step);
  };
  const double groups = static_cast<double>(problem.batch) * parts(problem.rows, tile.rows()) *
                        parts(problem.features, tile.features());
  const double most_groups = std::ceil(groups / device.compute_units);
  // Uneven workgroups do half of the work on average, but the longest does it all.
  const double load = problem.is_uneven ? (most_groups + 1) / 2 : most_groups;
  const int threads = std::max(tile.threads(), device.subgroup_size);
  const double resident =
      std::clamp(std::floor(std::min(kRegistersInUnit / (attention_registers(problem, tile) * threads),
                                     groups_in_shared_memory(attention_shared_bytes(tile), device))),
                 1.0, 16.0);
  const double steps = parts(problem.keys, tile.key_units * unit.n * tile.splits);
  const double keys = parts(problem.keys, tile.key_units * unit.n) * tile.key_units * unit.n;
  const double width = static_cast<double>(problem.depth) + tile.features();

  const double per_product = !unit.is_matrix()
                                 ? kPlainProductCycles
                                 : kMatrixProductCycles * (unit.kind == Unit::Kind::SplitMatrix ? 6 : 1);
  const double rescaling = static_cast<double>(tile.features()) / (tile.key_units * unit.n) / 128;
  const double team_work = tile.tile_m * unit.m * keys * (width * per_product + kScoreCycles + rescaling);
  const double busy_share =
      std::min(1.0, std::min(load, resident) * tile.threads() / device.subgroup_size / 4);
  const double arithmetic = load * tile.teams_m * team_work / busy_share;
  const double bytes = load * keys * width * size_of(problem.operand);
  const double throughput =
      std::hypot(arithmetic, bytes * tile.teams_m * kNearByteCycles, bytes * kFarByteCycles);
  const double latency = std::ceil(load / resident) * (kStartLatency + steps * kStepLatency);
  const double code = kCodeCycles * tile.tile_m * (tile.key_units + 1);
  return std::hypot(throughput, latency) + code + load * tile.tile_m * attention_shared_bytes(tile) / 50;
}

/// Adds each tile that has the features of `tile` and fits the device.
void price_tiles(const AttentionProblem& problem, AttentionTile tile, const Target& target,
                 std::vector<std::pair<double, AttentionTile>>& priced) {
  const Capabilities& device = target.capabilities;
  const bool modest = device.software || target.simple_kernels;
  const Unit& unit = tile.unit;
  for (const int tile_m : {1, 2}) {
    for (const int key_units : {1, 2, 4}) {
      for (const int teams_m : {1, 2, 4, 8}) {
        for (const int splits : {1, 2, 4, 8, 16, 32}) {
          tile.tile_m = tile_m;
          tile.key_units = key_units;
          tile.teams_m = teams_m;
          tile.splits = splits;
          const int registers = attention_registers(problem, tile);
          const bool smallest = tile_m * key_units == 1;
          const bool fits = tile.threads() <= std::min(device.max_invocations, device.max_workgroup[0]) &&
                            attention_shared_bytes(tile) <= device.max_shared_bytes &&
                            (smallest || (!modest && registers <= 240)) &&
                            std::min(registers, 255) * tile.threads() <= kRegistersInUnit;
          const bool wasteful =
              (tile.rows() > unit.m && tile.rows() >= 2 * problem.rows) ||
              (splits * key_units > 1 && std::int64_t{splits} * key_units * unit.n >= 2 * problem.keys);
          if (fits && !wasteful) priced.emplace_back(attention_cycles(problem, tile, device), tile);
        }
      }
    }
  }
}

}  // namespace

std::string to_string(const AttentionProblem& problem) {
  return fmt::format("{} {}x{}x{}x{}x{}", name_of(problem.operand), problem.batch, problem.rows, problem.keys,
                     problem.depth, problem.features);
}

std::string to_string(const AttentionTile& tile) {
  return fmt::format("{} tile {}x{}x{} teams {} splits {}", tile.unit.name(), tile.tile_m * tile.unit.m,
                     tile.key_units * tile.unit.n, tile.features(), tile.teams_m, tile.splits);
}

std::vector<int> sums_as_operand(const MatrixUnit& unit) {
  const auto same = [](const FragmentLayout::Step& left, const FragmentLayout::Step& right) {
    return left.row == right.row && left.column == right.column;
  };
  if (unit.n != unit.k || unit.a.element_bits.size() != unit.c.element_bits.size() ||
      !std::equal(unit.a.lane_bits.begin(), unit.a.lane_bits.end(), unit.c.lane_bits.begin(), same)) {
    return {};
  }
  std::vector<int> sums = {0};
  for (const FragmentLayout::Step& step : unit.a.element_bits) {
    const auto& bits = unit.c.element_bits;
    const auto found =
        std::find_if(bits.begin(), bits.end(), [&](const auto& other) { return same(step, other); });
    if (found == bits.end()) return {};
    for (std::size_t i = 0, count = sums.size(); i < count; ++i)
      sums.push_back(sums[i] + (1 << (found - bits.begin())));
  }
  return sums;
}

std::vector<AttentionTile> rank_tiles(const AttentionProblem& problem, const Target& target) {
  const bool modest = target.capabilities.software || target.simple_kernels;
  AttentionTile tile;
  tile.unit = attention_unit(problem, target);
  const Unit& unit = tile.unit;
  const auto units_in = [](std::int64_t size, int step) { return (size + step - 1) / step; };
  const int vector = modest ? 1 : kVectorBytes / size_of(problem.operand);
  tile.step_units =
      std::clamp(vector / held_along(unit.a, kColumn), 1, ceil_power_of_two(units_in(problem.depth, unit.k)));
  tile.run_units = std::clamp(vector / held_along(unit.b, kColumn), 1,
                              ceil_power_of_two(units_in(problem.features, unit.n)));
  // Wider heads are shared among workgroups, each of which computes the scores again.
  const int most_features = modest ? 32 : unit.is_matrix() ? 128 : 64;
  const std::int64_t all_runs = units_in(problem.features, tile.run_units * unit.n);
  const std::int64_t feature_groups =
      units_in(all_runs, std::max(most_features / (tile.run_units * unit.n), 1));
  tile.runs = static_cast<int>(units_in(all_runs, static_cast<int>(feature_groups)));

  std::vector<std::pair<double, AttentionTile>> priced;
  price_tiles(problem, tile, target, priced);
  // Few queries leave most of the device idle, so narrower parts of the features make more and shorter
  // workgroups.
  while (problem.rows <= unit.m && unit.is_matrix() && tile.features() > unit.n) {
    int& narrowed = tile.runs > 1 ? tile.runs : tile.run_units;
    narrowed = (narrowed + 1) / 2;
    price_tiles(problem, tile, target, priced);
  }
  return cheapest_first(std::move(priced));
}

}  // namespace pumice::kernels
