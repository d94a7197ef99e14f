// Generates the operands and the epilogue that product.comp calls.
#include <fmt/format.h>

#include <algorithm>

#include "kernels/access_pattern.h"
#include "kernels/generate.h"
#include "kernels/product_tiles.h"

namespace pumice::kernels {
namespace {

class ProductKernel {
 public:
  explicit ProductKernel(Kernel& kernel)
      : kernel_(kernel),
        product_(std::get<ir::Product>(kernel.node().primitive)),
        axes_(ir::product_axes(kernel.node())),
        problem_(describe_product(kernel.graph(), kernel.node())),
        tile_(choose_tile("product", problem_, kernel.target())) {
    const Unit& unit = *tile_.unit;
    const double narrowest = std::min<double>(problem_.b_bytes, size_of(unit.operand));
    depth_order_ = Ordering(unit.a, kColumn, unit.k, tile_.step_units,
                            floor_power_of_two(static_cast<std::int64_t>(kVectorBytes / narrowest)));
    // Two 4-bit weights half a word apart are unpacked with one mask, which pays where weights outnumber
    // rows.
    if (problem_.b_bytes < 1 && unit.per_word() == 2 && has_few_rows(problem_, unit) &&
        tile_.step_depth() >= 8)
      depth_order_.interleave(8);
    column_order_ = Ordering(unit.c, kColumn, unit.n, 1, unit.n);
    // Columns of 4-bit weights lie in pairs, which should be one lane's.
    const auto is_two_on = [&](const FragmentLayout::Step& step) { return column_order_(step.column) == 2; };
    if (problem_.b_bytes < 1 && unit.is_matrix() && std::ranges::any_of(unit.b.element_bits, is_two_on))
      column_order_.interleave(4);
  }

  Dispatch generate() {
    define_unit(kernel_, *tile_.unit);
    kernel_.define("TILE_M", tile_.tile_m);
    kernel_.define("TILE_N", tile_.tile_n);
    kernel_.define("TEAMS_M", tile_.teams_m);
    kernel_.define("TEAMS_N", tile_.teams_n);
    kernel_.define("SPLITS", tile_.splits);
    kernel_.define("PASS_UNITS", tile_.tile_m * tile_.tile_n / tile_.passes);
    kernel_.define("AHEAD", tile_.ahead);
    kernel_.define("ROWS_FIRST", has_larger_b() ? 1 : 0);
    kernel_.define("STEP_UNITS", tile_.step_units);
    kernel_.define("PARTS", problem_.parts);
    kernel_.define("TURNS", turns());
    kernel_.define("STEPS", steps());
    kernel_.define("ROW_GROUPS", row_groups());
    kernel_.define("COLUMN_GROUPS", column_groups());
    if (!kernel_.node().prologue.empty()) write_prologue(kernel_, tile_.threads());
    write_load_a();
    write_load_b();
    write_finish();
    Dispatch dispatch =
        kernel_.finish(fmt::format("product {} {}", to_string(problem_), to_string(tile_)), "product.comp",
                       length_of(axes_.batch) * row_groups() * column_groups(), tile_.threads());
    dispatch.flops = 2.0 * problem_.parts *
                     static_cast<double>(count_points(kernel_.graph(), kernel_.node().axes)) *
                     static_cast<double>(count_points(kernel_.graph(), product_.depth));
    return dispatch;
  }

 private:
  ir::Index row_groups() const { return ir::ceil_div(length_of(axes_.rows), tile_.rows()); }
  ir::Index column_groups() const { return ir::ceil_div(length_of(axes_.columns), tile_.columns()); }
  ir::Index steps() const { return ir::ceil_div(length_of(product_.depth), tile_.step_depth()); }
  ir::Index turns() const { return ir::ceil_div(steps(), tile_.splits * tile_.slots()); }

  ir::Index batch(Block& block) const { return block.variable("batch", length_of(axes_.batch)); }
  ir::Index first_row(Block& block) const {
    return block.variable("row_unit", row_groups() * (tile_.teams_m * tile_.tile_m)) * tile_.unit->m;
  }
  ir::Index first_column(Block& block) const {
    return block.variable("column_unit", column_groups() * (tile_.teams_n * tile_.tile_n)) * tile_.unit->n;
  }
  ir::Index first_depth(Block& block) const { return block.variable("step", steps()) * tile_.step_depth(); }

  bool has_larger_b() const {
    return static_cast<double>(problem_.columns * problem_.parts) * problem_.b_bytes >
           static_cast<double>(problem_.rows) * problem_.a_bytes;
  }

  /// An operand at a row or column and a depth. Past the depth it is zero, which adds nothing to the sums.
  Entry entry(const ir::Expr& operand, const ir::Index& batch, const ir::Coords& side, const ir::Index& place,
              const ir::Index& depth) const {
    ir::Rewriter at_entry;
    bind_flat(at_entry, axes_.batch, batch);
    // Past the edge it repeats the last row or column, whose sums are dropped: that needs no test for each
    // load. A plain unit loads vectors of columns, which a clamp would break up.
    const bool clamped = tile_.unit->is_matrix() || &side == &axes_.rows;
    bind_flat(at_entry, side, clamped ? clamp(place, side) : place);
    bind_flat(at_entry, product_.depth, depth);
    return {ir::branch(depth < length_of(product_.depth), at_entry(operand), 0),
            clamped ? ir::Expr() : place < length_of(side)};
  }

  void write_load_a() {
    const Unit& unit = *tile_.unit;
    Block block(kernel_);
    const ir::Index group = batch(block);
    const ir::Index lane = block.variable("lane", unit.lanes());
    const ir::Index row = first_row(block);
    const ir::Index depth = first_depth(block);
    assign_fragments(block, unit, unit.a, tile_.step_units, [&](int number, int element) {
      return entry(product_.a, group, axes_.rows, row + place_of(unit.a, kRow, {}, lane, element),
                   depth + place_of(unit.a, kColumn, depth_order_, lane, element, number * unit.k));
    });
    block.finish_in_halves({"FetchedA", "fetch_a", "unpack_a", "int batch, int lane, int row_unit, int step",
                            "out Word words[STEP_UNITS][A_WORDS]"});
  }

  void write_load_b() {
    const Unit& unit = *tile_.unit;
    Block block(kernel_);
    const ir::Index group = batch(block);
    const ir::Index lane = block.variable("lane", unit.lanes());
    const ir::Index column = first_column(block);
    const ir::Index depth = first_depth(block);
    assign_fragments(block, unit, unit.b, problem_.parts * tile_.step_units, [&](int number, int element) {
      return entry(
          product_.b[static_cast<std::size_t>(number / tile_.step_units)], group, axes_.columns,
          column + place_of(unit.b, kColumn, column_order_, lane, element),
          depth + place_of(unit.b, kRow, depth_order_, lane, element, number % tile_.step_units * unit.k));
    });
    block.finish_in_halves({"FetchedB", "fetch_b", "unpack_b",
                            "int batch, int lane, int column_unit, int step",
                            "out Word words[PARTS * STEP_UNITS][B_WORDS]"});
  }

  void write_finish() {
    const Unit& unit = *tile_.unit;
    Block block(kernel_);
    const ir::Index group = batch(block);
    const ir::Index lane = block.variable("lane", unit.lanes());
    const ir::Index first_rows = first_row(block);
    const ir::Index first_columns = first_column(block);
    for (int element = 0; element < elements_of(unit.c); ++element) {
      const ir::Index row = first_rows + place_of(unit.c, kRow, {}, lane, element);
      const ir::Index column = first_columns + place_of(unit.c, kColumn, column_order_, lane, element);
      ir::Rewriter at_entry;
      bind_flat(at_entry, axes_.batch, group);
      bind_flat(at_entry, axes_.rows, row);
      bind_flat(at_entry, axes_.columns, column);
      name_results(at_entry, [element](int part) { return fmt::format("sums[{}][{}]", part, element); });
      for (ir::Store store : kernel_.node().stores) {
        at_entry.apply(store);
        block.store(store, ir::both(row < length_of(axes_.rows), column < length_of(axes_.columns)));
      }
    }
    const int registers = block.finish_in_halves({"FetchedC", "fetch_c", "finish",
                                                  "int batch, int lane, int row_unit, int column_unit",
                                                  "Sum sums[PARTS][C_LENGTH]"});
    kernel_.define("EARLY_UNITS", early_units(problem_, tile_, registers, kernel_.target()));
  }

  Kernel& kernel_;
  const ir::Product& product_;
  ir::ProductAxes axes_;
  ProductProblem problem_;
  ProductTile tile_;
  Ordering depth_order_;
  Ordering column_order_;
};

}  // namespace

Dispatch generate_product(Kernel& kernel) { return ProductKernel(kernel).generate(); }

}  // namespace pumice::kernels
