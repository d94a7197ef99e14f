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

int shared_bytes(const ProductProblem& problem, const ProductTile& tile) {
  constexpr int kTotalsBytes = 16;
  const int prologue =
      problem.prologue_bytes == 0 ? 0 : problem.prologue_bytes + tile.threads() * kTotalsBytes;
  const int sums = tile.splits * tile.rows() * tile.columns() * problem.parts * size_of(tile.unit->sum());
  return prologue + (tile.splits == 1 ? 0 : sums);
}

bool fits(const ProductProblem& problem, const ProductTile& tile, const Target& target) {
  const Capabilities& device = target.capabilities;
  // Devices without matrix units tend to have smaller register files.
  const bool modest = device.software || target.simple_kernels;
  const int most_registers = modest ? 100 : device.compute_units < 16 ? 128 : 236;
  const bool smallest = tile.tile_m * tile.tile_n * tile.slots() == 1;
  return tile.threads() <= std::min(device.max_invocations, device.max_workgroup[0]) &&
         shared_bytes(problem, tile) <= device.max_shared_bytes &&
         (smallest || estimate_registers(problem, tile) <= most_registers) &&
         estimate_registers(problem, tile) * tile.threads() <= kRegistersInUnit;
}

/// Whether half of the tile would do as well.
bool is_wasteful(const ProductProblem& problem, const ProductTile& tile) {
  return (tile.rows() > tile.unit->m && tile.rows() >= 2 * problem.rows) ||
         (tile.columns() > tile.unit->n && tile.columns() >= 2 * problem.columns) ||
         (tile.splits * tile.slots() > 1 &&
          std::int64_t{tile.splits} * tile.slots() * tile.step_depth() >= 2 * problem.depth);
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
  for (const ir::Node& first : node.prologue)
    problem.prologue_bytes += static_cast<int>(buffer_bytes(graph[first.stores[0].tensor]));
  return problem;
}

std::string to_string(const ProductProblem& problem) {
  return fmt::format(
      "{} {}x{}x{}x{}{}{}{}{}", name_of(problem.operand), problem.batch, problem.rows, problem.columns,
      problem.depth, problem.parts > 1 ? fmt::format(" parts {}", problem.parts) : "",
      problem.has_window ? " window" : "", problem.b_bytes < size_of(problem.operand) ? " packed" : "",
      problem.prologue_bytes > 0 ? " normed" : "");
}

std::string to_string(const ProductTile& tile) {
  return fmt::format("{} tile {}x{} teams {}x{} splits {} ahead {}", tile.unit->name(),
                     tile.tile_m * tile.unit->m, tile.tile_n * tile.unit->n, tile.teams_m, tile.teams_n,
                     tile.splits, tile.ahead);
}

std::vector<ProductTile> rank_tiles(const ProductProblem& problem, const Target& target) {
  ProductTile tile;
  tile.unit = std::make_shared<Unit>(unit_for(problem, target));
  tile.step_units = units_in_step(problem, *tile.unit, target);
  struct Choice {
    int ProductTile::* field;
    std::vector<int> values;
  };
  const bool modest = target.capabilities.software || target.simple_kernels;
  const std::array<Choice, 6> choices = {{
      {&ProductTile::tile_m, tile.unit->is_matrix() ? std::vector{1, 2, 4} : std::vector{1, 2, 4, 8}},
      {&ProductTile::tile_n, tile.unit->is_matrix() ? std::vector{1, 2, 4} : std::vector{1, 2}},
      {&ProductTile::teams_m, {1, 2, 4}},
      {&ProductTile::teams_n, {1, 2, 4}},
      {&ProductTile::splits, modest ? std::vector{1, 2, 4} : std::vector{1, 2, 3, 4, 6, 8, 12, 16, 24, 32}},
      {&ProductTile::ahead, modest ? std::vector{0} : std::vector{0, 1, 2, 3}},
  }};

  // A larger value never fits where a smaller one does not, so each loop stops at its first failure.
  std::vector<std::pair<double, ProductTile>> priced;
  const auto search = [&](const auto& self, std::size_t level) -> void {
    if (level == choices.size()) {
      if (problem.prologue_bytes == 0 || std::has_single_bit(static_cast<unsigned>(tile.threads()))) {
        priced.emplace_back(estimate_time(problem, tile, target.capabilities), tile);
      }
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
