// Products and attention that are too long for the few workgroups that they would get.
#include <limits>

#include "kernels/access_pattern.h"
#include "passes/analysis.h"

namespace pumice::passes {
namespace {

constexpr std::int64_t kDepthInPart = 4096;
/// From this depth a product with few outputs is split, and from kLongestDepth any.
constexpr std::int64_t kLeastDepthToSplit = 8 * kDepthInPart;
constexpr std::int64_t kLongestDepth = 32 * kDepthInPart;
constexpr std::int64_t kOutputsInGroup = 256;

constexpr std::int64_t kKeysInPart = 512;
constexpr std::int64_t kLeastKeysToSplit = 2048;
constexpr std::int64_t kQueriesInGroup = 16;

/// The node's stores, of `value` in place of its result.
ir::Node finish_with(const ir::Node& node, const ir::Expr& value) {
  ir::Node finish = {node.axes, ir::Map{}, node.stores, node.sources};
  ir::Rewriter with_value;
  with_value.before = [&](const ir::Expr& expr) {
    return expr->op == ir::Op::Result ? std::optional(value) : std::nullopt;
  };
  with_value.apply(finish);
  return finish;
}

/// A product for each part of the depth, then a map that adds them.
void split_depth(ir::Graph& graph, const ir::Node& node, std::vector<ir::Node>& nodes) {
  const auto& whole = std::get<ir::Product>(node.primitive);
  const ir::Index depth = ir::length_of(whole.depth);
  const ir::Sizes sizes = ir::joined({{ir::ceil_div(depth, kDepthInPart)}, ir::extents_of(node.axes)});
  const ir::Tensor sums = graph.add_intermediate(sizes, whole.a.type());
  graph[sums.id].layout = ir::Layout::contiguous(sums.rank());

  const ir::Coords axes = ir::axes_for(sizes);
  ir::Product part = whole;
  ++part.batch_axes;
  part.depth = graph.fresh_axes({kDepthInPart});
  const ir::Index position = axes[0] * kDepthInPart + part.depth[0];
  ir::Rewriter in_part;
  in_part.bind(node.axes, ir::slice(axes, 1, node.axes.size()));
  ir::bind_flat(in_part, whole.depth, position);
  part.a = ir::branch(position < depth, in_part(whole.a), 0);
  part.b = {ir::branch(position < depth, in_part(whole.b[0]), 0)};
  nodes.push_back({axes, std::move(part), {{sums.id, axes, ir::result(0, sums.dtype), {}}}, node.sources});
  const ir::Coords each = graph.fresh_axes({sizes[0]});
  nodes.push_back(
      finish_with(node, ir::reduce(ir::Reduction::Sum, each, sums(ir::joined({each, node.axes})))));
}

bool is_too_deep(const ir::Graph& graph, const ir::Node& node, const Target& target) {
  const auto* product = std::get_if<ir::Product>(&node.primitive);
  if (product == nullptr) return false;
  const bool starved =
      kernels::count_points(graph, node.axes) <= kOutputsInGroup * target.capabilities.compute_units / 4;
  return kernels::count_points(graph, product->depth) >= (starved ? kLeastDepthToSplit : kLongestDepth);
}

/// Attention over each part of the keys, then a map that weighs the parts by their softmax denominators.
void split_keys(ir::Graph& graph, const ir::Node& node, std::vector<ir::Node>& nodes) {
  const auto& whole = std::get<ir::Attention>(node.primitive);
  const ir::Index keys = ir::extent_of(whole.key_axis);
  const ir::Sizes sizes = ir::joined({{ir::ceil_div(keys, kKeysInPart)}, ir::extents_of(node.axes)});
  const ir::Tensor outputs = graph.add_intermediate(sizes, DType::Float32);
  // Each feature has a copy of its row's weight, so that the map below is spread over all of them.
  const ir::Tensor weights = graph.add_intermediate(sizes, DType::Float32);
  // They have a layout so that they stay in float32.
  for (const ir::Tensor& tensor : {outputs, weights})
    graph[tensor.id].layout = ir::Layout::contiguous(tensor.rank());

  const ir::Coords axes = ir::axes_for(sizes);
  ir::Attention part = whole;
  part.key_axis = graph.fresh_axes({kKeysInPart})[0];
  const ir::Index key = axes[0] * kKeysInPart + part.key_axis;
  ir::Rewriter in_part;
  in_part.bind(ir::joined({node.axes, {whole.key_axis}}),
               ir::joined({ir::slice(axes, 1, node.axes.size()), {key}}));
  part.query = in_part(whole.query);
  part.key = ir::branch(key < keys, in_part(whole.key), 0);
  part.value = ir::branch(key < keys, in_part(whole.value), 0);
  part.score = ir::branch(key < keys, in_part(whole.score), -std::numeric_limits<double>::infinity());
  part.masked_rows_are_zero = true;
  nodes.push_back({axes,
                   std::move(part),
                   {{outputs.id, axes, ir::result(0, DType::Float32), {}},
                    {weights.id, axes, ir::result(1, DType::Float32), {}}},
                   node.sources});

  const auto over_parts = [&](ir::Reduction reduction,
                              FunctionRef<ir::Expr(const ir::Expr&, const ir::Expr&)> element) {
    const ir::Coords each = graph.fresh_axes({sizes[0]});
    const ir::Coords at = ir::joined({each, node.axes});
    return ir::reduce(reduction, each, element(weights(at), outputs(at)));
  };
  const ir::Expr top =
      over_parts(ir::Reduction::Maximum, [](const ir::Expr& weight, const ir::Expr&) { return weight; });
  const ir::Expr sum = over_parts(
      ir::Reduction::Sum, [&](const ir::Expr& weight, const ir::Expr&) { return ir::exp(weight - top); });
  ir::Expr merged =
      over_parts(ir::Reduction::Sum, [&](const ir::Expr& weight,
                                         const ir::Expr& output) { return ir::exp(weight - top) * output; }) /
      sum;
  if (whole.masked_rows_are_zero)
    merged = ir::select(top == -std::numeric_limits<double>::infinity(), 0, merged);
  nodes.push_back(finish_with(node, merged));
}

}  // namespace

void split_long_products(ir::Graph& graph, const Target& target) {
  std::vector<ir::Node> nodes;
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    const auto* attention = std::get_if<ir::Attention>(&node.primitive);
    const bool starved = attention != nullptr &&
                         kernels::count_points(graph, {attention->key_axis}) >= kLeastKeysToSplit &&
                         kernels::count_points(graph, ir::slice(node.axes, 0, node.axes.size() - 1)) <=
                             kQueriesInGroup * target.capabilities.compute_units / 2;
    if (starved) {
      split_keys(graph, node, nodes);
    } else if (is_too_deep(graph, node, target)) {
      split_depth(graph, node, nodes);
    } else {
      nodes.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(nodes);
}

}  // namespace pumice::passes
