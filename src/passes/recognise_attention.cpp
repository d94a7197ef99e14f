// Finds softmax(f(Q K)) V among maps and products, however the exporter has cut it up.
#include <algorithm>
#include <limits>

#include "passes/analysis.h"
#include "passes/axis_algebra.h"

namespace pumice::passes {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();
/// Maps between the two products.
constexpr int kLongestChain = 24;

/// Casts between float types only round, and attention does not keep what they would round.
ir::Expr uncast(ir::Expr expr) {
  while (expr->op == ir::Op::Cast && is_floating(expr->values) && is_floating(expr->arguments[0].type()))
    expr = expr->arguments[0];
  return expr;
}

/// Whether `expr` reduces `element` over all of `axis`.
bool reduces(const ir::Expr& expr, ir::Reduction reduction, const ir::Index& axis, const ir::Expr& element) {
  const ir::Expr reduce = uncast(expr);
  return reduce->op == ir::Op::Reduce && reduce->reduction() == reduction && reduce->indices.size() == 1 &&
         ir::identical(ir::extent_of(reduce->indices[0]), ir::extent_of(axis)) &&
         ir::identical(uncast(ir::substitute(reduce->arguments[0], reduce->indices, {axis})),
                       uncast(element));
}

struct Softmax {
  ir::Expr score;
  bool masked_rows_are_zero = false;
};

std::optional<ir::Expr> match_plain_softmax(const ir::Expr& weight, const ir::Index& key) {
  if (weight->op != ir::Op::Divide) return std::nullopt;
  const ir::Expr power = uncast(weight->arguments[0]);
  if (power->op != ir::Op::Exp || !reduces(weight->arguments[1], ir::Reduction::Sum, key, power))
    return std::nullopt;
  const ir::Expr shifted = uncast(power->arguments[0]);
  if (shifted->op != ir::Op::Subtract) return std::nullopt;
  const ir::Expr score = shifted->arguments[0];
  return reduces(shifted->arguments[1], ir::Reduction::Maximum, key, score) && !score->has_reduce
             ? std::optional(score)
             : std::nullopt;
}

/// Whether `test` says that every score of the row is minus infinity.
bool tests_masked_row(const ir::Expr& test, const ir::Index& key, const ir::Expr& score) {
  if (test->op == ir::Op::Not)
    return reduces(test->arguments[0], ir::Reduction::Maximum, key, score != kMinusInfinity);
  if (test->op == ir::Op::Equal) {
    return ir::is_constant(test->arguments[1], kMinusInfinity) &&
           reduces(test->arguments[0], ir::Reduction::Maximum, key, score);
  }
  return reduces(test, ir::Reduction::Minimum, key, score == kMinusInfinity);
}

std::optional<Softmax> match_softmax(const ir::Expr& expr, const ir::Index& key) {
  const ir::Expr weight = uncast(expr);
  const bool guarded = weight->op == ir::Op::Select && ir::is_constant(weight->arguments[1], 0);
  const std::optional<ir::Expr> score =
      match_plain_softmax(guarded ? uncast(weight->arguments[2]) : weight, key);
  if (!score || (guarded && !tests_masked_row(weight->arguments[0], key, *score))) return std::nullopt;
  return Softmax{*score, guarded};
}

/// Cuts the batch axes where keys or values divide them, so that heads which share those become an axis of
/// their own.
void separate_shared_heads(ir::Graph& graph, ir::Node& node) {
  const auto& attention = std::get<ir::Attention>(node.primitive);
  ir::Coords indices;
  for (const ir::Expr& operand : {attention.key, attention.value}) {
    ir::for_each_node(operand, [&](const ir::Expr& part) {
      indices.insert(indices.end(), part->indices.begin(), part->indices.end());
    });
  }
  const std::size_t batch = node.axes.size() - 2;
  const Refinement refinement = refine_axes(graph, ir::slice(node.axes, 0, batch), indices);
  const ir::Coords digits = ir::joined({refinement.all_digits(), ir::slice(node.axes, batch, 2)});
  if (digits.size() == node.axes.size()) return;
  const ir::Coords axes = ir::axes_for(ir::extents_of(digits));
  ir::Rewriter renumber;
  renumber.bind(digits, axes);
  ir::Rewriter to_digits;
  to_digits.bind(node.axes,
                 ir::joined({renumber(refinement.originals()), ir::slice(axes, axes.size() - 2, 2)}));
  to_digits.apply(node);
  node.axes = axes;
}

class AttentionFinder {
 public:
  explicit AttentionFinder(ir::Graph& graph) : graph_(graph), usage_(graph), chains_(graph) {}

  void run() {
    for (std::size_t position = 0; position < graph_.nodes.size(); ++position) {
      ir::Node& node = graph_.nodes[position];
      if (std::holds_alternative<ir::Product>(node.primitive)) {
        if (std::optional<ir::Node> fused = match(node)) node = std::move(*fused);
      }
      if (std::holds_alternative<ir::Product>(node.primitive))
        chains_[node.stores[0].tensor] = {position, 0, false};
      if (std::holds_alternative<ir::Attention>(node.primitive)) separate_shared_heads(graph_, node);
      if (is_inlinable(graph_, usage_, position)) extend_chain(node);
    }
  }

 private:
  /// How a tensor comes from the latest product before it.
  struct Chain {
    std::optional<std::size_t> product;
    int length = 0;
    bool has_reduce = false;
  };

  void extend_chain(const ir::Node& definition) {
    Chain chain;
    for (const ir::TensorId read : ir::tensors_read(definition)) {
      const Chain& other = chains_[read];
      if (other.product > chain.product) chain = other;
      if (other.product == chain.product)
        chain = {chain.product, std::max(chain.length, other.length), chain.has_reduce || other.has_reduce};
    }
    if (!chain.product || ++chain.length > kLongestChain) return;
    chain.has_reduce |= definition.stores[0].value->has_reduce;
    chains_[definition.stores[0].tensor] = chain;
  }

  /// Writes out the maps since the product, and notes which nodes those were.
  ir::Expr expand(const ir::Expr& expr, std::size_t product, std::set<std::size_t>& expanded) const {
    ir::Rewriter rewriter;
    rewriter.before = [&](const ir::Expr& part) -> std::optional<ir::Expr> {
      if (part->op != ir::Op::Load || chains_[part->tensor()].product != product ||
          chains_[part->tensor()].length == 0)
        return std::nullopt;
      const std::size_t definition = usage_.writers[part->tensor()][0];
      expanded.insert(definition);
      return rewriter(ir::value_at(graph_.nodes[definition], part->indices));
    };
    return rewriter(expr);
  }

  std::optional<ir::Node> match(const ir::Node& second) {
    const auto& weighting = std::get<ir::Product>(second.primitive);
    const ir::ProductAxes axes = ir::product_axes(second);
    const ir::Expr weights = uncast(weighting.a);
    if (weights->op != ir::Op::Load || weighting.depth.size() != 1 || weighting.depth[0].is_constant() ||
        axes.columns.size() != 1 || ir::register_type(weighting.operand) != DType::Float32) {
      return std::nullopt;
    }
    const Chain chain = chains_[weights->tensor()];
    if (!chain.product || !chain.has_reduce) return std::nullopt;
    const ir::Node& first = graph_.nodes[*chain.product];
    const auto& scoring = std::get<ir::Product>(first.primitive);
    const ir::TensorId scores = first.stores[0].tensor;
    if (scoring.depth.size() != 1 || !is_free(graph_[scores]) ||
        ir::register_type(scoring.operand) != DType::Float32)
      return std::nullopt;

    const ir::Index& key = weighting.depth[0];
    std::set<std::size_t> between;
    const std::optional<Softmax> softmax = match_softmax(expand(weights, *chain.product, between), key);
    if (!softmax) return std::nullopt;
    ir::Node scored;
    scored.stores.push_back({scores, {}, softmax->score, {}});
    const std::vector<ir::Expr> loads = loads_of(scored, scores);
    if (loads.size() != 1 || !is_private(scores, between, second)) return std::nullopt;

    ir::Attention attention;
    attention.key_axis = key;
    attention.depth_axis = scoring.depth[0];
    attention.query = ir::substitute(scoring.a, first.axes, loads[0]->indices);
    attention.key = ir::substitute(scoring.b[0], first.axes, loads[0]->indices);
    if (ir::contains(ir::free_axes(attention.query), key)) std::swap(attention.query, attention.key);
    if (ir::contains(ir::free_axes(attention.query), key)) return std::nullopt;
    attention.value = weighting.b[0];
    ir::Rewriter from_product;
    from_product.before = [&](const ir::Expr& part) {
      return ir::identical(part, loads[0]) ? std::optional(ir::result(0, DType::Float32)) : std::nullopt;
    };
    attention.score = from_product(softmax->score);
    attention.masked_rows_are_zero = softmax->masked_rows_are_zero;
    attention.operand = std::max(scoring.operand, weighting.operand);

    // The last of the rows is the query, on which the keys must not depend.
    if (axes.rows.empty() || ir::contains(ir::free_axes(attention.key), axes.rows.back()))
      return std::nullopt;
    ir::Node fused = {second.axes, std::move(attention), second.stores, second.sources};
    add_sources(fused, first);
    for (const std::size_t position : between) add_sources(fused, graph_.nodes[position]);
    return fused;
  }

  /// Whether the scores and weights are needed for nothing else, and what they come from does not change.
  bool is_private(ir::TensorId scores, const std::set<std::size_t>& between, const ir::Node& second) const {
    const auto stays_inside = [&](ir::TensorId tensor) {
      return std::all_of(
          usage_.readers[tensor].begin(), usage_.readers[tensor].end(),
          [&](std::size_t reader) { return between.contains(reader) || &graph_.nodes[reader] == &second; });
    };
    const std::size_t first = usage_.writers[scores][0];
    const std::vector<ir::TensorId> operands = ir::tensors_read(graph_.nodes[first]);
    return stays_inside(scores) &&
           std::all_of(
               between.begin(), between.end(),
               [&](std::size_t position) { return stays_inside(graph_.nodes[position].stores[0].tensor); }) &&
           std::all_of(operands.begin(), operands.end(), [&](ir::TensorId operand) {
             return usage_.writers[operand].empty() || usage_.writers[operand].back() < first;
           });
  }

  ir::Graph& graph_;
  const Usage usage_;
  PerTensor<Chain> chains_;
};

}  // namespace

void recognise_attention(ir::Graph& graph) {
  AttentionFinder(graph).run();
  remove_dead_code(graph);
}

}  // namespace pumice::passes
