// Reductions that are too long for the few workgroups that they would get, done in parts.
#include <algorithm>

#include "kernels/access_pattern.h"
#include "passes/analysis.h"

namespace pumice::passes {
namespace {

/// One workgroup reads this much in about the time of a dispatch.
constexpr double kBytesWorthADispatch = 128 << 10;
constexpr std::int64_t kBytesInPart = 32 << 10;
/// Keeps every loop short, whatever the number of rows.
constexpr std::int64_t kLongestRow = 1 << 20;
/// Neighbouring elements that a workgroup takes together when rows are interleaved in memory.
constexpr std::int64_t kInterleavedRows = 16;
/// This many neighbouring elements fill cache lines by themselves.
constexpr std::int64_t kLongRun = 64;

/// How a reduction reads its input. All axes are in the order of memory.
struct Sweep {
  ir::Coords rows;
  /// The reduction's axes: those that are cut into parts, and those that lie within the interleaved rows, as
  /// the channels of a group do.
  ir::Coords outer;
  ir::Coords inner;
  std::int64_t together = 1;
  std::int64_t element_bytes = 4;
};

Sweep sweep_of(const ir::Graph& graph, const ir::Node& node, const ir::Expr& reduce) {
  Sweep sweep{node.axes, reduce->indices, {}, 1, size_of(reduce.type())};
  const std::set<int> used = ir::free_axes(reduce);
  std::erase_if(sweep.rows, [&](const ir::Index& axis) { return !ir::contains(used, axis); });
  const ir::Expr load = kernels::main_load(graph, reduce);
  if (load.empty()) return sweep;
  const auto stride = [&](const ir::Index& axis) {
    return kernels::stride_along(graph, load->tensor(), load->indices, axis);
  };
  sweep.rows = kernels::in_memory_order(graph, load->tensor(), load->indices, sweep.rows);
  sweep.outer = kernels::in_memory_order(graph, load->tensor(), load->indices, sweep.outer);
  sweep.element_bytes = size_of(graph[load->tensor()].dtype);
  if (sweep.rows.empty()) return sweep;
  const std::int64_t run = kernels::count_points(graph, {sweep.outer.back()});
  if (sweep.outer.size() > 1 && stride(sweep.outer.back()) == 1 && stride(sweep.rows.back()) == run &&
      run < kLongRun) {
    sweep.inner = {sweep.outer.back()};
    sweep.outer.pop_back();
  }
  if (stride(sweep.outer.back()) > 1)
    sweep.together =
        std::min(kInterleavedRows, kernels::count_points(graph, ir::joined({sweep.rows, sweep.inner})));
  return sweep;
}

/// The m of a reduction that sums (x - m)^2, where `sum` is that of x. Otherwise empty.
ir::Expr centre_of_squares(const ir::Expr& reduce, const ir::Expr& sum) {
  const ir::Expr& square = reduce->arguments[0];
  if (reduce->reduction() != ir::Reduction::Sum || sum->reduction() != ir::Reduction::Sum ||
      !is_floating(sum.type()) || reduce.type() != sum.type() || square->op != ir::Op::Multiply ||
      !ir::identical(square->arguments[0], square->arguments[1]) ||
      square->arguments[0]->op != ir::Op::Subtract ||
      !ir::identical(ir::extents_of(reduce->indices), ir::extents_of(sum->indices)))
    return {};
  const ir::Expr& x = square->arguments[0]->arguments[0];
  const ir::Expr& centre = square->arguments[0]->arguments[1];
  const bool fits = ir::identical(ir::substitute(x, reduce->indices, sum->indices), sum->arguments[0]) &&
                    std::ranges::includes(ir::free_axes(sum), ir::free_axes(centre));
  return fits ? centre : ir::Expr();
}

class ReductionSplitter {
 public:
  ReductionSplitter(ir::Graph& graph, ir::Node& node, std::vector<ir::Expr> reductions)
      : graph_(graph),
        node_(node),
        reductions_(std::move(reductions)),
        first_(reductions_[0]),
        sweep_(sweep_of(graph, node, first_)) {
    if (reductions_.size() > 1) centre_ = centre_of_squares(reductions_[1], first_);
  }

  bool pays(const Target& target) const {
    if (points(first_->indices) > kLongestRow) return true;
    const double channels = static_cast<double>(std::max(points(sweep_.inner), sweep_.together));
    const double groups = static_cast<double>(points(sweep_.rows) * points(sweep_.inner)) / channels;
    // Rows that are not whole vectors are read element by element, at half the rate.
    const bool ragged = sweep_.together == 1 && points(sweep_.outer) % 2 != 0;
    const double bytes =
        channels * static_cast<double>(points(sweep_.outer) * sweep_.element_bytes * (ragged ? 2 : 1));
    const auto count = static_cast<double>(reductions_.size());
    const double passes = count + (writes_whole_rows() ? 2 : 0);
    const double dispatches = 2 * (count - (centre_.empty() ? 0 : 1)) - (writes_whole_rows() ? 0 : 1);
    return passes * bytes * (1 - groups / target.capabilities.compute_units) >
           dispatches * kBytesWorthADispatch;
  }

  /// Splits the first reduction, and with a mean the variance that follows it. New nodes go to `before`.
  void split(std::vector<ir::Node>& before) {
    const ir::Index length = ir::length_of(sweep_.outer);
    const std::int64_t part_length =
        floor_power_of_two(kBytesInPart / (sweep_.together * sweep_.element_bytes));
    const ir::Index part = graph_.fresh_axes({ir::ceil_div(length, part_length)})[0];
    const auto over_part = [&](FunctionRef<ir::Expr(const ir::Expr&)> term) {
      const ir::Coords step = graph_.fresh_axes({part_length});
      const ir::Index position = part * part_length + step[0];
      ir::Rewriter at_position;
      ir::bind_flat(at_position, sweep_.outer, position);
      return ir::reduce(first_->reduction(), step,
                        ir::branch(position < length, term(at_position(first_->arguments[0])),
                                   ir::identity_of(first_->reduction(), first_.type())));
    };
    const ir::Expr count =
        ir::cast(ir::Expr(ir::min(length - part * part_length, part_length)), first_.type());
    const auto squared = [](const ir::Expr& value) { return value * value; };
    std::vector<ir::Expr> partial = {over_part([](const ir::Expr& x) { return x; })};
    if (!centre_.empty())
      partial.push_back(over_part([&](const ir::Expr& x) { return squared(x - partial[0] / count); }));
    partial = materialise(before,
                          sweep_.together > 1 ? ir::joined({{part}, sweep_.rows, sweep_.inner})
                                              : ir::joined({sweep_.rows, sweep_.inner, {part}}),
                          partial);

    const ir::Coords parts = ir::joined({{part}, sweep_.inner});
    std::vector<ir::Expr> totals = {ir::reduce(first_->reduction(), parts, partial[0])};
    if (!centre_.empty()) {
      // Squares about any centre are those about each part's own mean, and those of the means.
      const ir::Coords again = graph_.fresh_axes(ir::extents_of(parts));
      const auto in_part = [&](const ir::Expr& expr) { return ir::substitute(expr, parts, again); };
      const ir::Expr offset = in_part(partial[0] / count) - with_totals(totals)(centre_);
      totals.push_back(
          ir::reduce(ir::Reduction::Sum, again, in_part(partial[1]) + in_part(count) * squared(offset)));
    }
    // The rest of a norm is as long as its reduction, and must not be left to the same few workgroups.
    if (reductions_.size() > totals.size() || writes_whole_rows())
      totals = materialise(before, sweep_.rows, totals);
    with_totals(totals).apply(node_);
  }

 private:
  std::int64_t points(const ir::Coords& axes) const { return kernels::count_points(graph_, axes); }
  bool writes_whole_rows() const { return points(node_.axes) > points(sweep_.rows); }

  /// Replaces the first reductions with these values.
  ir::Rewriter with_totals(const std::vector<ir::Expr>& totals) const {
    ir::Rewriter rewriter;
    rewriter.before = [this, totals](const ir::Expr& expr) -> std::optional<ir::Expr> {
      for (std::size_t number = 0; number < totals.size(); ++number) {
        if (ir::identical(expr, reductions_[number])) return totals[number];
      }
      return std::nullopt;
    };
    return rewriter;
  }

  /// Adds one map over `axes`, which may be any of another node's, and returns a load of each value.
  std::vector<ir::Expr> materialise(std::vector<ir::Node>& nodes, const ir::Coords& axes,
                                    const std::vector<ir::Expr>& values) {
    ir::Node map = {ir::axes_for(ir::extents_of(axes)), ir::Map{}, {}, node_.sources};
    std::vector<ir::Expr> loads;
    for (const ir::Expr& value : values) {
      const ir::Tensor tensor = graph_.add_intermediate(ir::extents_of(axes), value.type());
      graph_[tensor.id].layout = ir::Layout::contiguous(tensor.rank());
      map.stores.push_back({tensor.id, map.axes, ir::substitute(value, axes, map.axes), {}});
      loads.push_back(tensor(axes));
    }
    nodes.push_back(std::move(map));
    return loads;
  }

  ir::Graph& graph_;
  ir::Node& node_;
  const std::vector<ir::Expr> reductions_;
  const ir::Expr first_;
  const Sweep sweep_;
  ir::Expr centre_;
};

}  // namespace

void split_long_reductions(ir::Graph& graph, const Target& target) {
  std::vector<ir::Node> nodes;
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    while (!runs_at_load(graph, node)) {
      std::vector<ir::Expr> reductions = kernels::shared_reductions(graph, node);
      if (reductions.empty()) break;
      ReductionSplitter splitter(graph, node, std::move(reductions));
      if (!splitter.pays(target)) break;
      splitter.split(nodes);
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace pumice::passes
