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

double parts_of(double amount, double size) { return std::ceil(amount / size); }

}  // namespace

int estimate_registers(const ProductProblem& problem, const ProductTile& tile) {
  const Unit& unit = *tile.unit;
  const int operands = tile.tile_m * elements_of(unit.a) + tile.tile_n * problem.parts * elements_of(unit.b);
  const int sums = tile.tile_m * tile.tile_n * problem.parts * elements_of(unit.c);
  constexpr int kAddressing = 24;
  const int fragments = unit.kind == Unit::Kind::SplitMatrix ? (tile.tile_m + 1) * elements_of(unit.a) : 0;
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
  const double products = tile_units * length;
  const double copies = tile.ahead == 0 ? 1 : tile.slots() * std::min(turns, 2.0);
  const double epilogues = parts_of(tile.tile_m * tile.tile_n, tile.splits);
  const double split = tile.splits > 1 ? 1 : 0;
  const double window = problem.has_window ? tile.tile_m : 0;
  const double bytes =
      real(problem.depth) * (std::min<double>(tile.rows(), real(problem.rows)) * problem.a_bytes +
                             tile.columns() * problem.parts * problem.b_bytes);
  const bool spills = registers * 1.25 > std::min(kMostRegisters, kRegistersInUnit / threads);
  return {
      1,
      // Throughput: instructions, and traffic to the near and the far cache.
      per_scheduler * work * products,
      per_scheduler * work * products / overlapping,
      per_scheduler * work * (a_loads + b_loads),
      per_scheduler * work * window,
      subgroups * work * a_loads * std::min(1.0, real(problem.rows) / unit.m),
      subgroups * work * b_loads,
      load * bytes / 1024,
      subgroups * tile_units * split,
      load * tile.teams_m * tile.teams_n * tile_units,
      load * (problem.prologue_bytes > 0 ? 16 : 1),
      // Latency: what one team does in order, for each wave of workgroups.
      waves * (problem.prologue_bytes > 0 ? 4 : 1),
      waves * turns,
      waves * steps,
      waves * steps * (tile.ahead == 0 ? 1 : 0),
      waves * steps * (tile.ahead > 0 && turns <= 3 && tile.splits == 1 ? 1 : 0),
      waves * steps * products,
      waves * steps * products * (spills ? 1 : 0),
      waves * epilogues,
      // Code, which a kernel's first run fetches from memory.
      copies * (a_loads + b_loads),
      copies * products,
      epilogues,
      epilogues * tile.splits * split,
      // How well compilers schedule each form of the main loop.
      per_scheduler * work * products * (tile.ahead == 1 && turns > 1 ? 1 : 0),
      waves * steps * (tile.ahead > 0 ? 1 - split : 0),
      subgroups * work * a_loads * std::min(1.0, real(problem.rows) / unit.m) * split,
      per_scheduler * work * products * (tile.ahead == 0 ? 1 : 0),
      waves * steps * (tile.ahead > 0 && tile_units <= 2 ? 1 - split : 0),
      per_scheduler * work * products * (threads >= 256 ? 1 : 0),
  };
}

double estimate_time(const ProductProblem& problem, const ProductTile& tile, const Capabilities& device) {
  const CostTerms terms = cost_terms(problem, tile, device);
  const Unit& unit = *tile.unit;
  const std::size_t row = !unit.is_matrix()                      ? 0
                          : unit.kind == Unit::Kind::SplitMatrix ? 1
                          : unit.operand == DType::Int8          ? 3
                                                                 : 2;
  return std::inner_product(terms.begin(), terms.end(), kProductWeights.at(row).begin(), 0.0);
}

}  // namespace pumice::kernels
