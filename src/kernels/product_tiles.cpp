// The choice of a product's tile: every tile that fits the device is priced by a model of a multiprocessor.
#include "kernels/product_tiles.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "kernels/access_pattern.h"

namespace pumice::kernels {
namespace {

constexpr int kColumnLanes = 8;
constexpr int kRowLanes = 4;

/// Cycles of one multiprocessor.
struct Costs {
  double matrix_product = 1.0 / 1100;  ///< For each multiply-add.
  double plain_product = 1.0 / 110;
  double near_byte = 1.0 / 90;  ///< From the multiprocessor's own cache.
  double far_byte = 1.0 / 36;   ///< From the shared cache.
  double memory_turn = 250;     ///< A load's latency.
  double start = 900;
  double split_word = 3;
  double team_step = 25;
};
constexpr Costs kCosts;

double ceil_ratio(double amount, double step) { return std::ceil(amount / step); }

int registers(const ProductProblem& problem, const ProductTile& tile) {
  const Unit& unit = tile.unit;
  const int operands = tile.tile_m * elements_of(unit.a) + tile.tile_n * problem.parts * elements_of(unit.b);
  const int sums = tile.tile_m * tile.tile_n * problem.parts * elements_of(unit.c);
  constexpr int kAddressing = 24;
  const int fragments = unit.kind == Unit::Kind::SplitMatrix ? (tile.tile_m + 1) * elements_of(unit.a) : 0;
  return (sums + operands * tile.step_units * tile.slots() / unit.per_word()) * size_of(unit.sum()) / 4 +
         fragments + kAddressing;
}

int shared_bytes(const ProductProblem& problem, const ProductTile& tile) {
  return tile.splits == 1
             ? 0
             : tile.splits * tile.rows() * tile.columns() * problem.parts * size_of(tile.unit.sum());
}

bool fits(const ProductProblem& problem, const ProductTile& tile, const Target& target) {
  const Capabilities& device = target.capabilities;
  // Devices without matrix units tend to have smaller register files.
  const bool modest = device.software || target.simple_kernels;
  const int most_registers = modest ? 100 : device.compute_units < 16 ? 128 : 236;
  const bool smallest = tile.tile_m * tile.tile_n * tile.slots() == 1;
  return tile.threads() <= std::min(device.max_invocations, device.max_workgroup[0]) &&
         shared_bytes(problem, tile) <= device.max_shared_bytes &&
         (smallest || registers(problem, tile) <= most_registers) &&
         registers(problem, tile) * tile.threads() <= kRegistersInUnit;
}

/// Whether half of the tile would do as well.
bool is_wasteful(const ProductProblem& problem, const ProductTile& tile) {
  return (tile.rows() > tile.unit.m && tile.rows() >= 2 * problem.rows) ||
         (tile.columns() > tile.unit.n && tile.columns() >= 2 * problem.columns) ||
         (tile.splits * tile.slots() > 1 &&
          std::int64_t{tile.splits} * tile.slots() * tile.step_depth() >= 2 * problem.depth);
}

double estimate_cycles(const ProductProblem& problem, const ProductTile& tile, const Capabilities& device) {
  const Unit& unit = tile.unit;
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const double groups = real(problem.batch) * ceil_ratio(real(problem.rows), tile.rows()) *
                        ceil_ratio(real(problem.columns), tile.columns());
  const double load = ceil_ratio(groups, device.compute_units);
  const double turns = ceil_ratio(real(problem.depth), tile.step_depth() * tile.splits * tile.slots());
  const double depth = turns * tile.step_depth() * tile.splits * tile.slots();
  const double rows = std::min<double>(tile.rows(), real(problem.rows));
  const double columns = tile.columns() * problem.parts;
  const double subgroups = std::max(1.0, real(tile.threads()) / device.subgroup_size);

  const double resident =
      std::clamp(std::floor(kRegistersInUnit /
                            (registers(problem, tile) * std::max(tile.threads(), device.subgroup_size))),
                 1.0, 16.0);
  const double waves = ceil_ratio(load, resident);
  const double busy_share = std::min(1.0, subgroups * std::min(load, resident) / 4) *
                            std::min(1.0, real(tile.threads()) / device.subgroup_size);
  const double per_product = !unit.is_matrix() ? kCosts.plain_product / unit.per_word()
                             : unit.kind == Unit::Kind::SplitMatrix
                                 ? kCosts.matrix_product * 3
                                 : kCosts.matrix_product * 2 / unit.per_word();
  const double arithmetic = load * tile.rows() * columns * depth * per_product / busy_share;
  const double copies = unit.is_matrix() ? 1 : 4;
  const double near = load * real(problem.depth) * copies *
                      (rows * tile.teams_n * problem.a_bytes + columns * tile.teams_m * problem.b_bytes) *
                      kCosts.near_byte;
  const double far =
      load * real(problem.depth) * (rows * problem.a_bytes + columns * problem.b_bytes) * kCosts.far_byte;
  const double merging =
      tile.splits == 1 ? 0 : load * shared_bytes(problem, tile) / 4 / unit.lanes() * kCosts.split_word;
  const double latency =
      waves * (kCosts.start + turns * (kCosts.memory_turn + tile.slots() * kCosts.team_step));
  const double throughput = std::cbrt(std::pow(arithmetic, 3) + std::pow(near, 3) + std::pow(far, 3));
  return std::hypot(throughput, latency) + merging;
}

Unit unit_for(const ProductProblem& problem, const Target& target) {
  if (const auto unit = matrix_unit(problem.operand, target)) return *unit;
  return plain_unit(problem.operand, std::min(kRowLanes, ceil_power_of_two(problem.rows)), kColumnLanes,
                    target);
}

/// Enough units for each lane to load a whole vector of depth. Few rows make the weights all that matters.
int units_in_step(const ProductProblem& problem, const Unit& unit, const Target& target) {
  if (!unit.is_matrix() || target.capabilities.software) return 1;
  const double narrowest = problem.rows <= unit.m ? std::min<double>(problem.b_bytes, size_of(unit.operand))
                                                  : size_of(unit.operand);
  const int run = floor_power_of_two(static_cast<std::int64_t>(kVectorBytes / std::max(narrowest, 0.5)));
  return std::clamp(run / held_along(unit.a, kColumn), 1,
                    ceil_power_of_two((problem.depth + unit.k - 1) / unit.k));
}

}  // namespace

std::string to_string(const ProductProblem& problem) {
  return fmt::format("{} {}x{}x{}x{}{}", name_of(problem.operand), problem.batch, problem.rows,
                     problem.columns, problem.depth,
                     problem.parts > 1 ? fmt::format(" parts {}", problem.parts) : "");
}

std::string to_string(const ProductTile& tile) {
  return fmt::format("{} tile {}x{} teams {}x{} splits {} ahead {}", tile.unit.name(),
                     tile.tile_m * tile.unit.m, tile.tile_n * tile.unit.n, tile.teams_m, tile.teams_n,
                     tile.splits, tile.slots());
}

std::vector<ProductTile> rank_tiles(const ProductProblem& problem, const Target& target) {
  ProductTile tile;
  tile.unit = unit_for(problem, target);
  tile.step_units = units_in_step(problem, tile.unit, target);
  struct Choice {
    int ProductTile::* field;
    std::vector<int> values;
  };
  const bool modest = target.capabilities.software || target.simple_kernels;
  const std::array<Choice, 6> choices = {{
      {&ProductTile::tile_m, tile.unit.is_matrix() ? std::vector{1, 2, 4} : std::vector{1, 2, 4, 8}},
      {&ProductTile::tile_n, tile.unit.is_matrix() ? std::vector{1, 2, 4} : std::vector{1, 2}},
      {&ProductTile::teams_m, {1, 2, 4}},
      {&ProductTile::teams_n, {1, 2, 4}},
      {&ProductTile::splits, modest ? std::vector{1, 2, 4} : std::vector{1, 2, 3, 4, 6, 8, 12, 16, 24}},
      {&ProductTile::ahead, modest ? std::vector{0} : std::vector{0, 1, 2, 3}},
  }};

  // A larger value never fits where a smaller one does not, so each loop stops at its first failure.
  std::vector<std::pair<double, ProductTile>> priced;
  const auto search = [&](const auto& self, std::size_t level) -> void {
    if (level == choices.size()) {
      priced.emplace_back(estimate_cycles(problem, tile, target.capabilities), tile);
      return;
    }
    for (const int value : choices[level].values) {
      tile.*choices[level].field = value;
      if (!fits(problem, tile, target) || is_wasteful(problem, tile)) break;
      self(self, level + 1);
    }
    tile.*choices[level].field = 1;
  };
  search(search, 0);
  return cheapest_first(std::move(priced));
}

std::vector<ir::Layout::Block> weight_blocks(DType operand, DType stored, int column_dim, int depth_dim,
                                             const Target& target) {
  if (const auto unit = matrix_unit(operand, target)) {
    const int depth_lanes = unit->k / held_along(unit->a, kColumn);
    return {{column_dim, unit->n}, {depth_dim, std::min(depth_lanes, 4) * kVectorBytes / size_of(stored)}};
  }
  return {{column_dim, plain_unit(operand, 1, kColumnLanes, target).n},
          {depth_dim, std::max(4 / size_of(stored), 1)}};
}

}  // namespace pumice::kernels
