#pragma once

#include "kernels/tile_choice.h"
#include "kernels/unit.h"

namespace pumice::kernels {

/// What the choice of a tile depends on, at the hinted sizes.
struct ProductProblem {
  std::int64_t batch = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t depth = 1;
  int parts = 1;
  DType operand = DType::Float32;
  /// Bytes of memory behind one entry of each operand.
  double a_bytes = 4;
  double b_bytes = 4;
  /// The left operand is gathered from a window.
  bool has_window = false;
  /// Each entry of the left operand is itself a small reduction, such as a depthwise convolution.
  bool reduces = false;
  /// Shared memory that a prologue takes.
  int prologue_bytes = 0;
};

/// The constants of product.comp.
struct ProductTile {
  std::shared_ptr<const Unit> unit;
  int tile_m = 1;
  int tile_n = 1;
  int teams_m = 1;
  int teams_n = 1;
  int splits = 1;
  int ahead = 1;
  int step_units = 1;
  /// In how many parts the splits add up their sums, to fit shared memory.
  int passes = 1;

  int threads() const { return teams_m * teams_n * splits * unit->lanes(); }
  int rows() const { return teams_m * tile_m * unit->m; }
  int columns() const { return teams_n * tile_n * unit->n; }
  int slots() const { return std::max(ahead, 1); }
  int step_depth() const { return step_units * unit->k; }
};

ProductProblem describe_product(const ir::Graph& graph, const ir::Node& node);

/// The time is then that of reading the weights.
inline bool has_few_rows(const ProductProblem& problem, const Unit& unit) { return problem.rows <= unit.m; }

int shared_bytes(const ProductProblem& problem, const ProductTile& tile);

std::string to_string(const ProductProblem& problem);
std::string to_string(const ProductTile& tile);

/// The tiles that the device can run, the one that the cost model likes best first.
std::vector<ProductTile> rank_tiles(const ProductProblem& problem, const Target& target);

/// The units of a team whose epilogues, which read this many registers each, are fetched before the main
/// loop: all that it finishes, or none.
int early_units(const ProductProblem& problem, const ProductTile& tile, int registers, const Target& target);

/// What a matrix of weights holds for each column and place in depth.
enum class Weights : std::uint8_t { Entries, TwoInAByte, GroupParameters };

/// The blocks in which a product reads weights fastest. They do not depend on the number of rows, so that
/// plans for different lengths share their weights.
std::vector<ir::Layout::Block> weight_blocks(DType operand, DType stored, int column_dim, int depth_dim,
                                             const Target& target, Weights kind = Weights::Entries);

/// The blocks in which a product reads a left operand of this many rows fastest. Empty if plain rows will do.
std::vector<ir::Layout::Block> activation_blocks(DType operand, std::int64_t rows, int row_dim, int depth_dim,
                                                 const Target& target);

}  // namespace pumice::kernels
