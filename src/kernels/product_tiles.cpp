// The choice of a product's tile: every tile that fits the device is priced by a model of a multiprocessor.
#include "kernels/product_tiles.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "kernels/access_pattern.h"
#include "kernels/product_costs.h"

namespace pumice::kernels {
namespace {

constexpr int kColumnLanes = 8;
constexpr int kRowLanes = 4;

/// Bytes of the operand's main tensor for each of its entries; less than an element where weights are packed.
double bytes_per_entry(const ir::Graph& graph, const ir::Expr& operand, std::int64_t entries) {
  const ir::Expr load = main_load(graph, operand);
  if (load.empty()) return 1;
  const ir::TensorInfo& tensor = graph[load->tensor()];
  const bool packed =
      !is_floating(tensor.dtype) && graph.symbols.hint(ir::product(tensor.sizes)) * 4 < entries * 3;
  return size_of(tensor.dtype) * (packed ? 0.5 : 1.0);
}

/// Small devices have small register files, and software compiles long code slowly.
int most_registers(const Target& target) {
  return target.capabilities.software || target.simple_kernels ? 100
         : target.capabilities.compute_units < 16              ? 128
                                                               : 236;
}

/// Whether the device can run the tile, which is given as few passes as it allows.
bool fit(const ProductProblem& problem, ProductTile& tile, const Target& target) {
  constexpr int kMostPasses = 4;
  const Capabilities& device = target.capabilities;
  tile.passes = 1;
  while (shared_bytes(problem, tile) > device.max_shared_bytes &&
         tile.passes < std::min(kMostPasses, tile.tile_m * tile.tile_n))
    tile.passes *= 2;
  const bool smallest = tile.tile_m * tile.tile_n * tile.slots() == 1;
  return tile.threads() <= std::min(device.max_invocations, device.max_workgroup[0]) &&
         shared_bytes(problem, tile) <= device.max_shared_bytes &&
         (smallest || estimate_registers(problem, tile) <= most_registers(target)) &&
         estimate_registers(problem, tile) * tile.threads() <= kRegistersInUnit;
}

/// Whether half of the tile would do as well.
bool is_wasteful(const ProductProblem& problem, const ProductTile& tile) {
  return (tile.rows() > tile.unit->m && tile.rows() >= 2 * problem.rows) ||
         (tile.columns() > tile.unit->n && tile.columns() >= 2 * problem.columns) ||
         (tile.splits * tile.slots() > 1 &&
          std::int64_t{tile.splits} * tile.slots() * tile.step_depth() >= 2 * problem.depth);
}

/// With few rows of packed weights the time goes to starting a workgroup and to running its code once. A
/// sweep, which repeats one kernel, sees less of both than a model does, so the larger tiles are ruled out.
bool is_too_long(const ProductProblem& problem, const ProductTile& tile) {
  constexpr int kMostThreads = 512;
  return cost_class(problem, tile) == CostClass::PackedFewRows &&
         (tile.tile_n > 1 || tile.threads() > kMostThreads);
}

Unit unit_for(const ProductProblem& problem, const Target& target) {
  if (const auto unit = matrix_unit(problem.operand, target)) return *unit;
  return plain_unit(problem.operand, std::min(kRowLanes, ceil_power_of_two(problem.rows)), kColumnLanes,
                    target);
}

/// From enough units for each lane to load a whole vector of depth, to twice that for packed weights.
std::vector<int> units_in_step(const ProductProblem& problem, const Unit& unit, const Target& target) {
  if (!unit.is_matrix()) return {1};
  const int least = target.capabilities.software
                        ? 1
                        : std::max(kVectorBytes / size_of(unit.operand) / held_along(unit.a, kColumn), 1);
  const double widening = std::min(size_of(unit.operand) / problem.b_bytes, 2.0);
  const int whole_depth = ceil_power_of_two((problem.depth + unit.k - 1) / unit.k);
  std::vector<int> counts = {std::min(least, whole_depth)};
  while (2 * counts.back() <= std::min<double>(least * widening, whole_depth))
    counts.push_back(2 * counts.back());
  return counts;
}

struct Choice {
  int ProductTile::* field;
  std::vector<int> values;  ///< Ascending.
};

std::vector<Choice> choices_for(const ProductProblem& problem, const Unit& unit, const Target& target) {
  const bool modest = target.capabilities.software || target.simple_kernels;
  const std::vector<int> ahead =
      has_few_rows(problem, unit) ? std::vector{0, 1, 2, 3, 4} : std::vector{0, 1, 2, 3};
  return {
      {&ProductTile::step_units, units_in_step(problem, unit, target)},
      {&ProductTile::tile_m, unit.is_matrix() ? std::vector{1, 2, 4} : std::vector{1, 2, 4, 8}},
      {&ProductTile::tile_n, unit.is_matrix() ? std::vector{1, 2, 4} : std::vector{1, 2}},
      {&ProductTile::teams_m, {1, 2, 4}},
      {&ProductTile::teams_n, {1, 2, 4}},
      {&ProductTile::splits, modest ? std::vector{1, 2, 4} : std::vector{1, 2, 3, 4, 6, 8, 12, 16, 24, 32}},
      {&ProductTile::ahead, modest ? std::vector{0} : ahead},
  };
}

/// The time goes to computing the left operand, so each team takes as little of it as the device has room
/// for.
ProductTile tile_for_reducing_operand(const ProductProblem& problem, ProductTile tile, const Target& target) {
  constexpr int kMostSplits = 12;
  constexpr int kTeamsToFillUnit = 16;
  constexpr int kLeastTeams = 4;
  const Unit& unit = *tile.unit;
  const auto parts_of = [](std::int64_t amount, std::int64_t size) { return (amount + size - 1) / size; };
  tile.ahead = 0;
  tile.step_units = units_in_step(problem, unit, target)[0];
  tile.tile_n = problem.columns > unit.n ? 2 : 1;
  const std::int64_t steps = parts_of(problem.depth, tile.step_depth());
  const std::int64_t tiles =
      problem.batch * parts_of(problem.rows, unit.m) * parts_of(problem.columns, tile.columns());
  const std::int64_t room = std::int64_t{target.capabilities.compute_units} * kTeamsToFillUnit / tiles;
  for (std::int64_t most = std::clamp<std::int64_t>(room, 1, kMostSplits); most > 0; --most) {
    tile.splits = static_cast<int>(parts_of(steps, parts_of(steps, most)));
    tile.teams_m = std::max(kLeastTeams / tile.splits, 1);
    if (fit(problem, tile, target)) return tile;
  }
  tile.teams_m = 1;
  return tile;
}

}  // namespace

ProductProblem describe_product(const ir::Graph& graph, const ir::Node& node) {
  const auto& product = std::get<ir::Product>(node.primitive);
  const ir::ProductAxes axes = ir::product_axes(node);
  ProductProblem problem;
  problem.batch = count_points(graph, axes.batch);
  problem.rows = typical_count(graph, axes.rows);
  problem.columns = typical_count(graph, axes.columns);
  problem.depth = typical_count(graph, product.depth);
  problem.parts = static_cast<int>(product.b.size());
  problem.operand = product.operand;
  problem.a_bytes = bytes_per_entry(graph, product.a, 0);
  const auto same_weights = [&](const ir::Expr& b) {
    return ir::tensors_read(b) == ir::tensors_read(product.b[0]);
  };
  problem.b_bytes = bytes_per_entry(
      graph, product.b[0], problem.columns * problem.depth * std::ranges::count_if(product.b, same_weights));
  problem.has_window =
      std::ranges::count_if(product.depth, [](const ir::Index& axis) { return !axis.is_constant(); }) > 1;
  problem.reduces = product.a->has_reduce;
  for (const ir::Node& first : node.prologue)
    problem.prologue_bytes += static_cast<int>(buffer_bytes(graph[first.stores[0].tensor]));
  return problem;
}

int shared_bytes(const ProductProblem& problem, const ProductTile& tile) {
  constexpr int kTotalsBytes = 16;
  const int prologue =
      problem.prologue_bytes == 0 ? 0 : problem.prologue_bytes + tile.threads() * kTotalsBytes;
  const int sums =
      tile.splits * tile.rows() * tile.columns() * problem.parts * size_of(tile.unit->sum()) / tile.passes;
  return prologue + (tile.splits == 1 ? 0 : sums);
}

std::string to_string(const ProductProblem& problem) {
  return fmt::format("{} {}x{}x{}x{}{}{}{}{}", name_of(problem.operand), problem.batch, problem.rows,
                     problem.columns, problem.depth,
                     problem.parts > 1 ? fmt::format(" parts {}", problem.parts) : "",
                     problem.has_window ? " window"
                     : problem.reduces  ? " of windows"
                                        : "",
                     problem.b_bytes < size_of(problem.operand) ? " packed" : "",
                     problem.prologue_bytes > 0 ? " normed" : "");
}

std::string to_string(const ProductTile& tile) {
  return fmt::format("{} tile {}x{}x{} teams {}x{} splits {} ahead {}{}", tile.unit->name(),
                     tile.tile_m * tile.unit->m, tile.tile_n * tile.unit->n, tile.step_depth(), tile.teams_m,
                     tile.teams_n, tile.splits, tile.ahead,
                     tile.passes > 1 ? fmt::format(" passes {}", tile.passes) : "");
}

std::vector<ProductTile> rank_tiles(const ProductProblem& problem, const Target& target) {
  ProductTile tile;
  tile.unit = std::make_shared<Unit>(unit_for(problem, target));
  if (problem.reduces) return {tile_for_reducing_operand(problem, tile, target)};
  std::vector<std::pair<double, ProductTile>> priced;
  // A larger value never fits where a smaller one does not, so each loop stops at its first failure.
  const auto search = [&](const auto& self, std::span<const Choice> choices) -> void {
    if (choices.empty()) {
      if (problem.prologue_bytes == 0 || std::has_single_bit(static_cast<unsigned>(tile.threads())))
        priced.emplace_back(estimate_time(problem, tile, target.capabilities), tile);
      return;
    }
    for (const int value : choices[0].values) {
      tile.*choices[0].field = value;
      if (!fit(problem, tile, target) || is_wasteful(problem, tile) || is_too_long(problem, tile)) break;
      self(self, choices.subspan(1));
    }
    tile.*choices[0].field = 1;
  };
  search(search, choices_for(problem, *tile.unit, target));
  return cheapest_first(std::move(priced));
}

int early_units(const ProductProblem& problem, const ProductTile& tile, int registers, const Target& target) {
  const int units = (tile.tile_m * tile.tile_n + tile.splits - 1) / tile.splits;
  const int needed = estimate_registers(problem, tile) + units * registers;
  const bool has_room = needed <= most_registers(target) && needed * tile.threads() <= kRegistersInUnit;
  return has_room && tile.passes == 1 && units <= (tile.splits == 1 ? 2 : 1) ? units : 0;
}

std::vector<ir::Layout::Block> weight_blocks(DType operand, DType stored, int column_dim, int depth_dim,
                                             const Target& target, Weights kind) {
  const std::optional<Unit> unit = matrix_unit(operand, target);
  const int columns = unit ? unit->n : plain_unit(operand, 1, kColumnLanes, target).n;
  if (kind == Weights::GroupParameters) return {{column_dim, columns}};
  if (!unit) return {{column_dim, columns}, {depth_dim, std::max(4 / size_of(stored), 1)}};
  const int depth_lanes = std::min(unit->k / held_along(unit->a, kColumn), 4);
  // A step takes half a vector of 4-bit weights from each column of a lane, so two columns share a vector.
  if (kind == Weights::TwoInAByte)
    return {
        {column_dim, columns / 2}, {depth_dim, depth_lanes}, {column_dim, 2}, {depth_dim, kVectorBytes / 2}};
  return {{column_dim, columns}, {depth_dim, depth_lanes * kVectorBytes / size_of(stored)}};
}

std::vector<ir::Layout::Block> activation_blocks(DType operand, std::int64_t rows, int row_dim, int depth_dim,
                                                 const Target& target) {
  const auto unit = matrix_unit(operand, target);
  if (!unit || rows < 4 * unit->m) return {};
  return {{row_dim, 2}, weight_blocks(operand, operand, row_dim, depth_dim, target).back()};
}

}  // namespace pumice::kernels
