// The price of a product's tile: a weighted sum of counts. bench/fit_costs.py fits the weights to
// measurements.
#include "kernels/product_costs.h"

#include <cmath>
#include <numeric>

namespace pumice::kernels {
namespace {

/// Microseconds for each of a term, in the order of CostClass.
constexpr std::array<CostTerms, 7> kProductWeights = {{
#include "kernels/product_weights.inc"
}};

constexpr double kSchedulersInUnit = 4;
constexpr double kMostResidentThreads = 2048;
constexpr double kMostRegisters = 255;
/// Compilers, and long epilogues, take up to this many times the registers that are counted.
constexpr double kRegisterMargin = 1.25;
/// Packed weights cost this many times the instructions of plain ones.
constexpr double kUnpackingInstructions = 5;
constexpr double kPassesOfPrologue = 3;

double parts_of(double amount, double size) { return std::ceil(amount / size); }

}  // namespace

CostClass cost_class(const ProductProblem& problem, const ProductTile& tile) {
  const Unit& unit = *tile.unit;
  if (!unit.is_matrix()) return CostClass::Plain;
  if (unit.kind == Unit::Kind::SplitMatrix) return CostClass::Split;
  const bool packed = problem.b_bytes < size_of(unit.operand);
  if (has_few_rows(problem, unit)) return packed ? CostClass::PackedFewRows : CostClass::FewRows;
  if (packed) return CostClass::Packed;
  return unit.operand == DType::Int8 ? CostClass::Int8 : CostClass::Half;
}

int estimate_registers(const ProductProblem& problem, const ProductTile& tile) {
  constexpr int kAddressing = 24;
  const Unit& unit = *tile.unit;
  const int sums = tile.tile_m * tile.tile_n * problem.parts * elements_of(unit.c) * size_of(unit.sum()) / 4;
  // With one row, what a lane holds of different rows is the same.
  const double a_entries = problem.prologue_bytes > 0 ? 0
                           : problem.rows == 1        ? held_along(unit.a, kColumn)
                                                      : elements_of(unit.a);
  const double scales = problem.b_bytes < 1 ? held_along(unit.b, kColumn) : 0;
  const double step =
      tile.tile_m * a_entries * tile.step_units * problem.a_bytes / 4 +
      tile.tile_n * problem.parts * (elements_of(unit.b) * tile.step_units * problem.b_bytes / 4 + scales);
  const int operands =
      (tile.tile_m * elements_of(unit.a) + tile.tile_n * problem.parts * elements_of(unit.b)) /
      unit.per_word();
  const int fragments = unit.kind == Unit::Kind::SplitMatrix ? (tile.tile_m + 2) * elements_of(unit.a) * 3 / 2
                        : problem.b_bytes < size_of(unit.operand) ? operands
                                                                  : 0;
  return sums + static_cast<int>(step) * tile.slots() + fragments + kAddressing;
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
  const auto resident_with = [&](double each) {
    return std::max(1.0,
                    std::floor(std::min({kRegistersInUnit / each / threads, kMostResidentThreads / threads,
                                         groups_in_shared_memory(shared_bytes(problem, tile), device)})));
  };
  const double resident = resident_with(registers);
  const double waves = parts_of(load, resident);
  const double subgroups = load * threads / device.subgroup_size;
  const double per_scheduler = parts_of(subgroups, kSchedulersInUnit);
  const double overlapping =
      std::max(1.0, std::min(load, resident) * threads / device.subgroup_size / kSchedulersInUnit);

  const double all_steps = parts_of(real(problem.depth), tile.step_depth());
  const double turns = parts_of(all_steps, tile.splits * tile.slots());
  const double steps = parts_of(all_steps, tile.splits);
  const double work = all_steps / tile.splits;
  // A step is longer than one vector of the unit's operands where weights are packed, and costs as much more.
  const double length = unit.is_matrix() ? tile.step_units * held_along(unit.a, kColumn) *
                                               size_of(unit.operand) / real(kVectorBytes)
                                         : 1;
  const double a_loads = tile.tile_m * length;
  const double b_loads = tile.tile_n * problem.parts * length;
  const double tile_units = tile.tile_m * tile.tile_n * problem.parts;
  const double products = tile_units * length * (unit.kind == Unit::Kind::SplitMatrix ? 2 : 1);
  const double copies = tile.ahead == 0 ? 1 : tile.slots() * std::min(turns, 2.0);
  const double epilogues = tile.passes * parts_of(real(tile.tile_m * tile.tile_n) / tile.passes, tile.splits);
  const double bytes =
      real(problem.depth) * (std::min<double>(tile.rows(), real(problem.rows)) * problem.a_bytes +
                             tile.columns() * problem.parts * problem.b_bytes);
  const bool spills = registers * kRegisterMargin > std::min(kMostRegisters, kRegistersInUnit / threads);
  const auto when = [](bool condition, double count) { return condition ? count : 0; };
  const double multiplies = per_scheduler * work * products;
  const double a_reads = subgroups * work * a_loads * std::min(1.0, real(problem.rows) / unit.m);
  const double b_reads = subgroups * work * b_loads;
  const double loading =
      a_loads + b_loads * (problem.b_bytes < size_of(unit.operand) ? kUnpackingInstructions : 1);
  const double all_bytes =
      real(problem.batch * problem.depth) * real(problem.columns * problem.parts) * problem.b_bytes;
  const double chain = waves * steps;
  const bool whole_depth = tile.splits == 1;
  // Terms with a condition stand for how well compilers schedule each form of the main loop.
  return {
      .fixed = {1, copies * loading, copies * products, epilogues,
                when(!whole_depth, epilogues * tile.splits)},
      .issue = {multiplies, multiplies / overlapping, when(tile.ahead == 1 && turns > 1, multiplies),
                when(tile.ahead == 0, multiplies), when(tile.ahead > 1, multiplies),
                when(threads >= 256, multiplies), when(spills, chain * products),
                per_scheduler * work * loading, when(problem.has_window, per_scheduler * work * a_loads),
                a_reads, when(!whole_depth, a_reads), when(tile.teams_n == 1, a_reads), b_reads,
                when(tile.teams_m == 1, b_reads), when(!whole_depth, subgroups * tile_units),
                load * tile.teams_m * tile.teams_n * tile_units, load, per_scheduler * work},
      .traffic = {load * (bytes + kPassesOfPrologue * problem.prologue_bytes) / 1024, all_bytes / (1 << 20)},
      .latency = {waves, waves * (turns + when(problem.prologue_bytes > 0, kPassesOfPrologue)),
                  when(problem.prologue_bytes > 0 && tile.ahead == 0, waves),
                  when(tile.ahead == 1, waves * turns), chain, when(tile.ahead == 0, chain),
                  when(tile.ahead > 0 && whole_depth, chain),
                  when(tile.ahead > 0 && whole_depth && turns <= 3, chain),
                  when(tile.ahead > 0 && whole_depth && tile_units <= 2, chain), chain * products,
                  waves * epilogues, chain * loading, waves * (tile.passes - 1),
                  parts_of(load, resident_with(registers * kRegisterMargin)) * turns},
  };
}

double estimate_time(const ProductProblem& problem, const ProductTile& tile, const Capabilities& device) {
  const CostTerms terms = cost_terms(problem, tile, device);
  const auto row = static_cast<std::size_t>(cost_class(problem, tile));
  const auto time = [&](auto group) {
    return std::inner_product((terms.*group).begin(), (terms.*group).end(),
                              (kProductWeights.at(row).*group).begin(), 0.0);
  };
  return time(&CostTerms::fixed) +
         std::hypot(time(&CostTerms::issue), time(&CostTerms::traffic), time(&CostTerms::latency));
}

}  // namespace pumice::kernels
