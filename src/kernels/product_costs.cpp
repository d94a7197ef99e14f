// The price of a product's tile: a weighted sum of counts. bench/fit_costs.py fits the weights to
// measurements.
#include "kernels/product_costs.h"

#include <cmath>
#include <numeric>

namespace pumice::kernels {
namespace {

/// Microseconds for each of a term, by the kind of unit.
constexpr std::array<CostTerms, 4> kProductWeights = {{
#include "kernels/product_weights.inc"
}};

constexpr double kSchedulersInUnit = 4;
constexpr double kMostResidentThreads = 2048;
constexpr double kMostRegisters = 255;
/// Packed weights cost this many times the instructions of plain ones.
constexpr double kUnpackingInstructions = 5;
constexpr double kPassesOfPrologue = 3;

double parts_of(double amount, double size) { return std::ceil(amount / size); }

}  // namespace

int estimate_registers(const ProductProblem& problem, const ProductTile& tile) {
  const Unit& unit = *tile.unit;
  const int operands = tile.tile_m * elements_of(unit.a) + tile.tile_n * problem.parts * elements_of(unit.b);
  const int sums = tile.tile_m * tile.tile_n * problem.parts * elements_of(unit.c);
  constexpr int kAddressing = 24;
  const int fragments =
      unit.kind == Unit::Kind::SplitMatrix ? (tile.tile_m + 2) * elements_of(unit.a) * 3 / 2 : 0;
  return (sums + operands * tile.step_units * tile.slots() / unit.per_word()) * size_of(unit.sum()) / 4 +
         fragments + kAddressing;
}

CostTerms cost_terms(const ProductProblem& problem, const ProductTile& tile, const Capabilities& device) {
  const Unit& unit = *tile.unit;
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const double groups = real(problem.batch) * parts_of(real(problem.rows), tile.rows()) *
                        parts_of(real(problem.columns), tile.columns());
  // Everything is counted for the busiest multiprocessor.
  const double load = parts_of(groups, device.compute_units);
  const double threads = std::max(tile.threads(), device.subgroup_size);
  const double registers = estimate_registers(problem, tile);
  const double resident =
      std::max(1.0, std::floor(std::min(kRegistersInUnit / registers, kMostResidentThreads) / threads));
  const double waves = parts_of(load, resident);
  const double subgroups = load * threads / device.subgroup_size;
  const double per_scheduler = parts_of(subgroups, kSchedulersInUnit);
  const double overlapping =
      std::max(1.0, std::min(load, resident) * threads / device.subgroup_size / kSchedulersInUnit);

  const double all_steps = parts_of(real(problem.depth), tile.step_depth());
  const double turns = parts_of(all_steps, tile.splits * tile.slots());
  const double steps = turns * tile.slots();
  const double work = tile.ahead > 0 ? steps : all_steps / tile.splits;
  // A step is longer than one vector of the unit's operands where weights are packed, and costs as much more.
  const double length = unit.is_matrix() ? tile.step_units * held_along(unit.a, kColumn) *
                                               size_of(unit.operand) / real(kVectorBytes)
                                         : 1;
  const double a_loads = tile.tile_m * length;
  const double b_loads = tile.tile_n * problem.parts * length;
  const double tile_units = tile.tile_m * tile.tile_n * problem.parts;
  const double products = tile_units * length * (unit.kind == Unit::Kind::SplitMatrix ? 2 : 1);
  const double copies = tile.ahead == 0 ? 1 : tile.slots() * std::min(turns, 2.0);
  const double epilogues = parts_of(tile.tile_m * tile.tile_n, tile.splits);
  const double bytes =
      real(problem.depth) * (std::min<double>(tile.rows(), real(problem.rows)) * problem.a_bytes +
                             tile.columns() * problem.parts * problem.b_bytes);
  const bool spills = registers * 1.25 > std::min(kMostRegisters, kRegistersInUnit / threads);
  const auto when = [](bool condition, double count) { return condition ? count : 0; };
  const double multiplies = per_scheduler * work * products;
  const double a_reads = subgroups * work * a_loads * std::min(1.0, real(problem.rows) / unit.m);
  const double b_reads = subgroups * work * b_loads;
  const double loading =
      a_loads + b_loads * (problem.b_bytes < size_of(unit.operand) ? kUnpackingInstructions : 1);
  const double chain = waves * steps;
  const bool whole_depth = tile.splits == 1;
  // Terms with a condition stand for how well compilers schedule each form of the main loop.
  return {
      .fixed = {1, copies * loading, copies * products, epilogues,
                when(!whole_depth, epilogues * tile.splits)},
      .issue = {multiplies, multiplies / overlapping, when(tile.ahead == 1 && turns > 1, multiplies),
                when(tile.ahead == 0, multiplies), when(tile.ahead > 1, multiplies),
                when(threads >= 256, multiplies), when(spills, chain * products),
                per_scheduler * work * loading, when(problem.has_window, per_scheduler * work * tile.tile_m),
                a_reads, when(!whole_depth, a_reads), when(tile.teams_n == 1, a_reads), b_reads,
                when(tile.teams_m == 1, b_reads), when(!whole_depth, subgroups * tile_units),
                load * tile.teams_m * tile.teams_n * tile_units, load},
      .traffic = {load * (bytes + kPassesOfPrologue * problem.prologue_bytes) / 1024},
      .latency = {waves, waves * (turns + when(problem.prologue_bytes > 0, kPassesOfPrologue)),
                  when(problem.rows <= 16, waves * turns), when(tile.ahead == 1, waves * turns), chain,
                  when(tile.ahead == 0, chain), when(tile.ahead > 0 && whole_depth, chain),
                  when(tile.ahead > 0 && whole_depth && turns <= 3, chain),
                  when(tile.ahead > 0 && whole_depth && tile_units <= 2, chain), chain * products,
                  waves * epilogues},
  };
}

double estimate_time(const ProductProblem& problem, const ProductTile& tile, const Capabilities& device) {
  const CostTerms terms = cost_terms(problem, tile, device);
  const Unit& unit = *tile.unit;
  const std::size_t row = !unit.is_matrix()                      ? 0
                          : unit.kind == Unit::Kind::SplitMatrix ? 1
                          : unit.operand == DType::Int8          ? 3
                                                                 : 2;
  const auto time = [&](auto group) {
    return std::inner_product((terms.*group).begin(), (terms.*group).end(),
                              (kProductWeights.at(row).*group).begin(), 0.0);
  };
  return time(&CostTerms::fixed) +
         std::hypot(time(&CostTerms::issue), time(&CostTerms::traffic), time(&CostTerms::latency));
}

}  // namespace pumice::kernels
