#include "kernels/access_pattern.h"
#include "kernels/unit.h"
#include "passes/analysis.h"

namespace pumice::passes {
namespace {

constexpr std::int64_t kLargestWindow = 9;
/// One workgroup computes all of a row's depth, and does so again for each tile of columns.
constexpr std::int64_t kMostDepth = 384;
constexpr std::int64_t kColumnsInTile = 32;
/// The windows that one multiprocessor computes inside a product in the time that a dispatch saves.
constexpr std::int64_t kWindowsWorthADispatch = 4096;
/// Channels that do not come in whole vectors would be loaded one by one.
constexpr std::int64_t kChannelsInVector = 8;

/// Whether the map has one small reduction, over data in device memory that lies along `channel`.
bool is_small_window(const ir::Graph& graph, const ir::Expr& value, const ir::Index& channel) {
  int reductions = 0;
  bool fits = true;
  ir::for_each_node(value, [&](const ir::Expr& part) {
    if (part->op == ir::Op::Reduce) {
      ++reductions;
      const ir::Index taps = ir::length_of(part->indices);
      fits &= taps.is_constant() && taps.constant_term() <= kLargestWindow;
    } else if (part->op == ir::Op::Load) {
      fits &= graph[part->tensor()].role != ir::Role::Input &&
              graph[part->tensor()].layout->storage == ir::Storage::Buffer &&
              kernels::stride_along(graph, part->tensor(), part->indices, channel) <= 1;
    }
  });
  return fits && reductions == 1;
}

/// Whether the node is a small product of floats on matrix units, which reads each element of the tensor as
/// it is.
bool can_absorb(const ir::Graph& graph, const ir::Node& node, ir::TensorId tensor, const Target& target) {
  const auto* product = std::get_if<ir::Product>(&node.primitive);
  if (product == nullptr || product->b.size() != 1 || !is_floating(product->operand) ||
      product->a->op != ir::Op::Load || product->a->tensor() != tensor ||
      loads_of(node, tensor).size() != 1 || !kernels::matrix_unit(product->operand, target))
    return false;
  const ir::Index depth = ir::length_of(product->depth);
  const std::int64_t windows = element_count(graph, tensor);
  const std::int64_t tiles =
      (kernels::count_points(graph, ir::product_axes(node).columns) - 1) / kColumnsInTile + 1;
  return ir::divisible(depth, kChannelsInVector) &&
         ir::identical(depth, ir::extent_of(product->depth.back())) && depth.range().high <= kMostDepth &&
         points_of(graph, product->a) == windows &&
         windows * tiles <= kWindowsWorthADispatch * target.capabilities.compute_units;
}

}  // namespace

void fuse_windows(ir::Graph& graph, const Target& target) {
  const Usage usage(graph);
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    ir::Node& window = graph.nodes[position];
    if (!is_inlinable(graph, usage, position) || runs_at_load(graph, window) ||
        !window.stores[0].value->has_reduce)
      continue;
    const ir::TensorId tensor = window.stores[0].tensor;
    if (usage.readers[tensor].size() != 1) continue;
    ir::Node& reader = graph.nodes[usage.readers[tensor][0]];
    if (!can_absorb(graph, reader, tensor, target)) continue;
    ir::Node fused = reader;
    inline_definition(fused, window);
    const auto& product = std::get<ir::Product>(fused.primitive);
    if (!is_small_window(graph, product.a, product.depth.back()) || !fits_one_kernel(graph, fused, target))
      continue;
    reader = std::move(fused);
    clear(window);
  }
  remove_dead_code(graph);
}

}  // namespace pumice::passes
