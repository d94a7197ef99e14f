// Generates the operands, the scores and the epilogue that attention.comp calls.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <limits>

#include "kernels/access_pattern.h"
#include "kernels/attention_tiles.h"
#include "kernels/generate.h"

namespace pumice::kernels {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();
/// A mask in memory delays the loads of the keys behind it, which pays only if there is much to skip.
constexpr std::int64_t kLeastKeysToTestStoredMask = 256;
constexpr std::int64_t kDeepestKeptQuery = 128;

/// When a score is minus infinity whatever the product is.
ir::Expr masked_by(const ir::Expr& score) {
  if (!ir::has_result(score)) return score == kMasked;
  const auto& operands = score->arguments;
  switch (score->op) {
    case ir::Op::Select:
    case ir::Op::Branch:
      return (operands[0] & masked_by(operands[1])) | (~operands[0] & masked_by(operands[2]));
    case ir::Op::Add: return masked_by(operands[0]) | masked_by(operands[1]);
    case ir::Op::Cast: return masked_by(operands[0]);
    default: return false;
  }
}

class AttentionKernel {
 public:
  explicit AttentionKernel(Kernel& kernel)
      : kernel_(kernel), attention_(std::get<ir::Attention>(kernel.node().primitive)) {
    const ir::Coords& axes = kernel.node().axes;
    feature_ = {axes.back()};
    // Heads that share keys and values are more rows of the same products.
    std::set<int> used = ir::free_axes(attention_.key);
    used.merge(ir::free_axes(attention_.value));
    rows_ = {axes[axes.size() - 2]};
    for (const ir::Index& axis : ir::slice(axes, 0, axes.size() - 2))
      (ir::contains(used, axis) ? batch_ : rows_).push_back(axis);

    const ir::Graph& graph = kernel.graph();
    problem_ = {count_points(graph, batch_),
                typical_count(graph, rows_),
                typical_count(graph, {attention_.key_axis}),
                count_points(graph, {attention_.depth_axis}),
                count_points(graph, feature_),
                attention_.operand};
    const ir::Expr masked = masked_by(attention_.score);
    problem_.is_uneven = can_skip(masked) && ir::contains(ir::free_axes(masked), rows_[0]);
    tile_ = choose_tile("attention", problem_, kernel.target());
    const Unit& unit = tile_.unit;
    depth_order_ = Ordering(unit.a, kColumn, unit.k, tile_.step_units, tile_.step_units * unit.k);
    feature_order_ = Ordering(unit.b, kColumn, unit.n, tile_.run_units, tile_.run_units * unit.n);
  }

  Dispatch generate() {
    const Unit& unit = tile_.unit;
    define_unit(kernel_, unit);
    kernel_.define("TILE_M", tile_.tile_m);
    kernel_.define("TEAMS_M", tile_.teams_m);
    kernel_.define("SPLITS", tile_.splits);
    kernel_.define("KEY_UNITS", tile_.key_units);
    kernel_.define("KEY_STEPS", key_steps());
    kernel_.define("STEP_UNITS", tile_.step_units);
    kernel_.define("DEPTH_STEPS", depth_steps());
    kernel_.define("RUN_UNITS", tile_.run_units);
    kernel_.define("RUNS", tile_.runs);
    kernel_.define("BATCH", length_of(batch_));
    kernel_.define("ROW_GROUPS", row_groups());
    kernel_.define("FEATURE_GROUPS", feature_groups());
    kernel_.define("MASKED_ROWS_ARE_ZERO", attention_.masked_rows_are_zero ? 1 : 0);
    const bool keeps_query = depth_steps().is_constant() && problem_.depth <= kDeepestKeptQuery &&
                             !kernel_.capabilities().software;
    kernel_.define("KEEPS_QUERY", keeps_query ? 1 : 0);
    describe_rows();
    write_loads();
    write_scores();
    write_finish();
    Dispatch dispatch = kernel_.finish(fmt::format("attention {} {}", to_string(problem_), to_string(tile_)),
                                       "attention.comp", length_of(batch_) * row_groups() * feature_groups(),
                                       tile_.threads());
    const auto points = [&](const ir::Coords& axes) {
      return static_cast<double>(count_points(kernel_.graph(), axes));
    };
    dispatch.flops = 2 * points(batch_) * points(rows_) * points({attention_.key_axis}) *
                     (points({attention_.depth_axis}) + points(feature_));
    return dispatch;
  }

 private:
  bool can_skip(const ir::Expr& masked) const {
    return !ir::is_constant(masked, 0) && !ir::has_result(masked) &&
           (!masked->has_load || problem_.keys >= kLeastKeysToTestStoredMask);
  }

  ir::Index keys() const { return ir::extent_of(attention_.key_axis); }
  ir::Index row_groups() const { return ir::ceil_div(length_of(rows_), tile_.rows()); }
  ir::Index feature_groups() const { return ir::ceil_div(length_of(feature_), tile_.features()); }
  ir::Index key_steps() const { return ir::ceil_div(keys(), tile_.key_units * tile_.unit.n); }
  ir::Index depth_steps() const {
    return ir::ceil_div(ir::extent_of(attention_.depth_axis), tile_.step_units * tile_.unit.k);
  }

  /// A generated function, with the arguments that all of them start with.
  struct Function {
    explicit Function(const AttentionKernel& owner)
        : block(owner.kernel_),
          batch(block.variable("batch", length_of(owner.batch_))),
          lane(block.variable("lane", owner.tile_.unit.lanes())) {}
    Block block;
    ir::Index batch;
    ir::Index lane;
  };
  ir::Index first_row(Block& block) const {
    return block.variable("row_unit", row_groups() * (tile_.teams_m * tile_.tile_m)) * tile_.unit.m;
  }
  ir::Index first_key(Block& block) const {
    return block.variable("key_unit", key_steps() * tile_.key_units) * tile_.unit.n;
  }
  ir::Index first_depth(Block& block) const {
    return block.variable("step", depth_steps()) * (tile_.step_units * tile_.unit.k);
  }
  ir::Index first_feature(Block& block) const {
    return block.variable("run", feature_groups() * tile_.runs) * (tile_.run_units * tile_.unit.n);
  }

  ir::Rewriter at(const Function& function, const ir::Coords& first, const ir::Index& first_place,
                  const ir::Coords& second, const ir::Index& second_place) const {
    ir::Rewriter rewriter;
    bind_flat(rewriter, batch_, function.batch);
    bind_flat(rewriter, first, first_place);
    bind_flat(rewriter, second, second_place);
    return rewriter;
  }

  /// An operand at a place along `side` and along `summed`, past the end of which it is zero.
  Entry entry(const Function& function, const ir::Expr& operand, const ir::Coords& side,
              const ir::Index& place, const ir::Index& summed, const ir::Index& depth) const {
    // Rows and keys past the edge repeat the last, and are dropped or masked. Features are loaded in vectors.
    const bool clamped = &side != &feature_;
    const ir::Expr value = at(function, side, clamped ? clamp(place, side) : place, {summed}, depth)(operand);
    return {ir::branch(depth < ir::extent_of(summed), value, 0),
            clamped ? ir::Expr() : place < length_of(side)};
  }

  /// Which of the lane's rows holds a sum.
  int row_of(int element) const {
    int row = 0;
    int weight = 1;
    for (const FragmentLayout::Step& step : tile_.unit.c.element_bits) {
      if (step.row != 0) row += (element & 1) * std::exchange(weight, weight * 2);
      element /= 2;
    }
    return row;
  }

  void describe_rows() {
    const Unit& unit = tile_.unit;
    std::vector<int> rows;
    for (int element = 0; element < elements_of(unit.c); ++element) rows.push_back(row_of(element));
    int mask = 0;
    for (std::size_t bit = 0; bit < unit.c.lane_bits.size(); ++bit)
      mask |= unit.c.lane_bits[bit].column != 0 ? 1 << bit : 0;
    kernel_.define("LANE_ROWS", held_along(unit.c, kRow));
    kernel_.define("ROW_LANE_MASK", mask);
    kernel_.declare(fmt::format("const int ROW_OF[] = {{{}}};\nconst int SUM_OF[] = {{{}}};\n",
                                fmt::join(rows, ", "), fmt::join(sums_as_operand(unit), ", ")));
  }

  void write_loads() {
    const Unit& unit = tile_.unit;
    Function query(*this);
    const ir::Index row = first_row(query.block);
    const ir::Index query_depth = first_depth(query.block);
    assign_fragments(query.block, unit, unit.a, tile_.step_units, [&](int number, int element) {
      return entry(
          query, attention_.query, rows_, row + place_of(unit.a, kRow, {}, query.lane, element),
          attention_.depth_axis,
          query_depth + place_of(unit.a, kColumn, depth_order_, query.lane, element, number * unit.k));
    });
    kernel_.add_function(
        "void load_query(int batch, int lane, int row_unit, int step, out Word words[STEP_UNITS][A_WORDS])",
        query.block.finish());

    Function key(*this);
    const ir::Index key_depth = first_depth(key.block);
    const ir::Index column = first_key(key.block);
    assign_fragments(key.block, unit, unit.b, tile_.step_units, [&](int number, int element) {
      return entry(key, attention_.key, {attention_.key_axis},
                   column + place_of(unit.b, kColumn, {}, key.lane, element), attention_.depth_axis,
                   key_depth + place_of(unit.b, kRow, depth_order_, key.lane, element, number * unit.k));
    });
    kernel_.add_function(
        "void load_key(int batch, int lane, int key_unit, int step, out Word words[STEP_UNITS][B_WORDS])",
        key.block.finish());

    Function value(*this);
    const ir::Index feature = first_feature(value.block);
    const ir::Index position = first_key(value.block);
    assign_fragments(value.block, unit, unit.b, tile_.run_units, [&](int number, int element) {
      return entry(value, attention_.value, feature_,
                   feature + place_of(unit.b, kColumn, feature_order_, value.lane, element, number * unit.n),
                   attention_.key_axis, position + place_of(unit.b, kRow, {}, value.lane, element));
    });
    kernel_.add_function(
        "void load_value(int batch, int lane, int key_unit, int run, out Word words[RUN_UNITS][B_WORDS])",
        value.block.finish());
  }

  void write_scores() {
    const Unit& unit = tile_.unit;
    const ir::Expr masked = masked_by(attention_.score);
    const bool skips = can_skip(masked);
    kernel_.define("SKIPS_HIDDEN", skips ? 1 : 0);

    const auto for_each_score = [&](Function& function,
                                    FunctionRef<void(int, ir::Rewriter&, const ir::Expr&)> visit) {
      const ir::Index rows = first_row(function.block);
      const ir::Index columns = first_key(function.block);
      for (int element = 0; element < elements_of(unit.c); ++element) {
        const ir::Index row = rows + place_of(unit.c, kRow, {}, function.lane, element);
        const ir::Index key = columns + place_of(unit.c, kColumn, {}, function.lane, element);
        ir::Rewriter at_score = at(function, rows_, clamp(row, rows_), {attention_.key_axis}, key);
        visit(element, at_score, key < keys());
      }
    };
    Function hidden(*this);
    ir::Expr all = true;
    if (skips)
      for_each_score(hidden, [&](int, ir::Rewriter& at_score, const ir::Expr& exists) {
        all = all & ir::branch(exists, at_score(masked), true);
      });
    hidden.block.assign("bool hidden", all);
    kernel_.add_function("bool is_hidden(int batch, int lane, int row_unit, int key_unit)",
                         hidden.block.finish() + "  return hidden;\n");

    Function score(*this);
    for_each_score(score, [&](int element, ir::Rewriter& at_score, const ir::Expr& exists) {
      const std::string name = fmt::format("scores[{}]", element);
      name_results(at_score, [name](int) { return name; });
      score.block.assign(name, ir::branch(exists, at_score(attention_.score), kMasked));
    });
    kernel_.add_function(
        "void score(int batch, int lane, int row_unit, int key_unit, inout float scores[C_LENGTH])",
        score.block.finish());
  }

  void write_finish() {
    const Unit& unit = tile_.unit;
    Function finish(*this);
    const ir::Index rows = first_row(finish.block);
    const ir::Index features = first_feature(finish.block);
    for (int number = 0; number < tile_.run_units; ++number) {
      for (int element = 0; element < elements_of(unit.c); ++element) {
        const ir::Index row = rows + place_of(unit.c, kRow, {}, finish.lane, element);
        const ir::Index feature =
            features + place_of(unit.c, kColumn, feature_order_, finish.lane, element, number * unit.n);
        ir::Rewriter at_output = at(finish, rows_, row, feature_, feature);
        name_results(at_output, [=, this](int result) {
          return result == 0 ? fmt::format("outputs[{}][{}]", number, element)
                             : fmt::format("weights[{}]", row_of(element));
        });
        for (ir::Store store : kernel_.node().stores) {
          at_output.apply(store);
          finish.block.store(store, ir::both(row < length_of(rows_), feature < length_of(feature_)));
        }
      }
    }
    kernel_.add_function(
        "void finish(int batch, int lane, int row_unit, int run, float outputs[RUN_UNITS][C_LENGTH], float "
        "weights[LANE_ROWS])",
        finish.block.finish());
  }

  Kernel& kernel_;
  const ir::Attention& attention_;
  ir::Coords batch_;
  ir::Coords rows_;
  ir::Coords feature_;
  AttentionProblem problem_;
  AttentionTile tile_;
  Ordering depth_order_;
  Ordering feature_order_;
};

}  // namespace

Dispatch generate_attention(Kernel& kernel) { return AttentionKernel(kernel).generate(); }

}  // namespace pumice::kernels
