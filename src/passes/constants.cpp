// Work that is done once, at load: folding, and laying out weights for their products.
#include <algorithm>

#include "kernels/access_pattern.h"
#include "kernels/product_tiles.h"
#include "passes/analysis.h"

namespace pumice::passes {
namespace {

using kernels::Weights;

/// Pads a convolution's channels so that a vector of depth never straddles two taps of the window.
void pad_depth(ir::Graph& graph, ir::Product& product) {
  if (product.depth.size() < 2) return;
  const ir::Index channel = product.depth.back();
  const ir::Index channels = ir::extent_of(channel);
  if (!channels.is_constant() || channels.is(1) || ir::identical(channels, ir::length_of(product.depth)))
    return;
  const int vector =
      std::min(kernels::kVectorBytes / size_of(product.operand), ceil_power_of_two(channels.constant_term()));
  if (ir::divisible(channels, std::min(vector, 8))) return;
  const ir::Index padded =
      graph.fresh_axes({ir::ceil_div(channels, std::min(vector, 8)) * std::min(vector, 8)})[0];
  const auto pad = [&](ir::Expr& operand) {
    operand = ir::branch(padded < channels, ir::substitute(operand, {channel}, {padded}), 0);
  };
  pad(product.a);
  for (ir::Expr& operand : product.b) pad(operand);
  product.depth.back() = padded;
}

class WeightPacker {
 public:
  WeightPacker(ir::Graph& graph, const Target& target)
      : graph_(graph), target_(target), replacements_(graph) {}

  void run() {
    for (ir::Node& node : graph_.nodes) {
      auto* product = std::get_if<ir::Product>(&node.primitive);
      if (product == nullptr || runs_at_load(graph_, node)) continue;
      pad_depth(graph_, *product);
      for (ir::Expr& operand : product->b) {
        if (operand->has_load && is_fixed(graph_, operand) && is_static(node)) operand = pack(node, operand);
      }
    }
    // Every reader uses the one copy, so that an embedding shares the weights that are tied to it.
    for (ir::Node& node : graph_.nodes) {
      if (runs_at_load(graph_, node)) continue;
      for (const ir::TensorId read : ir::tensors_read(node)) {
        if (replacements_[read]) redirect_loads(graph_, node, read, *replacements_[read]);
      }
    }
    add_load_steps(graph_, std::move(steps_));
  }

 private:
  static bool is_static(const ir::Node& node) {
    return ir::length_of(
               ir::joined({ir::product_axes(node).columns, std::get<ir::Product>(node.primitive).depth}))
        .is_constant();
  }

  ir::Expr pack(const ir::Node& node, const ir::Expr& operand) {
    const auto& product = std::get<ir::Product>(node.primitive);
    const ir::Expr load = kernels::main_load(graph_, operand);
    const DType stored = graph_[load->tensor()].dtype;
    const DType narrowest = size_of(stored) < size_of(product.operand) ? stored : product.operand;
    if (is_floating(stored) && is_floating(product.operand)) {
      const bool bare = ir::identical(operand, load);
      return bare && relayout(node, load, narrowest)
                 ? operand
                 : fold(node, operand, bare ? narrowest : product.operand);
    }
    // Quantised weights stay as narrow as they are, and the kernel unpacks and scales them.
    const bool nibbles =
        size_of(stored) == 1 && !product.depth.empty() && !product.depth.back().is_constant() &&
        kernels::stride_along(graph_, load->tensor(), load->indices, product.depth.back()) == 0;
    // The scales of 4-bit weights are applied in the operand's type.
    relayout_parameters(node, operand, load, nibbles && product.operand == DType::Float16);
    if (relayout(node, load, stored, nibbles ? Weights::TwoInAByte : Weights::Entries) ||
        points_of(graph_, load) > 3 * element_count(graph_, load->tensor()) / 2 + kPaddingAllowance)
      return operand;
    if (product.operand == DType::Int8) return fold(node, operand, DType::Int8);
    if (operand->op == ir::Op::Branch) return operand;
    const ir::Expr packed = fold(node, load, stored);
    ir::Rewriter rewriter;
    rewriter.before = [&](const ir::Expr& part) {
      return ir::identical(part, load) ? std::optional(packed) : std::nullopt;
    };
    return rewriter(operand);
  }

  /// The scales and zero points of groups of weights.
  void relayout_parameters(const ir::Node& node, const ir::Expr& operand, const ir::Expr& weights,
                           bool narrow) {
    ir::for_each_node(operand, [&](const ir::Expr& load) {
      if (load->op != ir::Op::Load || load->tensor() == weights->tensor()) return;
      const DType stored = graph_[load->tensor()].dtype;
      relayout(node, load, narrow && stored == DType::Float32 ? DType::Float16 : stored,
               Weights::GroupParameters);
    });
  }

  /// Gives a matrix a blocked copy, if one of its dimensions follows the columns and the other the depth.
  bool relayout(const ir::Node& node, const ir::Expr& load, DType dtype, Weights kind = Weights::Entries) {
    const auto& product = std::get<ir::Product>(node.primitive);
    if (load->indices.size() != 2 || ir::has_data(load->indices[0]) || ir::has_data(load->indices[1]))
      return false;
    const auto follows = [&](std::size_t dim, const ir::Index& axis) {
      const std::set<int> axes = ir::free_axes(load->indices[dim]);
      return axes.size() == 1 && ir::contains(axes, axis);
    };
    const int column_dim = follows(0, node.axes.back()) ? 0 : 1;
    if (product.depth.empty() || !follows(static_cast<std::size_t>(column_dim), node.axes.back()) ||
        !follows(static_cast<std::size_t>(1 - column_dim), product.depth.back())) {
      return false;
    }
    const ir::TensorId source = load->tensor();
    if (replacements_[source]) return graph_[*replacements_[source]].layout->order[0] == column_dim;
    const ir::Tensor copy =
        add_weight(graph_[source].sizes, dtype, {column_dim, 1 - column_dim}, product.operand, kind);
    steps_.push_back(make_copy(graph_, source, copy.id, node.sources));
    replacements_[source] = copy.id;
    return true;
  }

  /// Computes `value` at load as a matrix of columns by depth, and returns a load of that.
  ir::Expr fold(const ir::Node& node, const ir::Expr& value, DType dtype) {
    const auto& product = std::get<ir::Product>(node.primitive);
    auto [batch, rows, columns] = ir::product_axes(node);
    const std::set<int> used = ir::free_axes(value);
    std::erase_if(batch, [&](const ir::Index& axis) { return !ir::contains(used, axis); });
    const std::array<ir::Coords, 3> groups = {batch, columns, product.depth};
    const ir::Tensor packed =
        add_weight({ir::length_of(batch), ir::length_of(columns), ir::length_of(product.depth)}, dtype,
                   {0, 1, 2}, product.operand);
    const ir::Coords axes = ir::axes_for(packed.sizes);
    ir::Rewriter at_entry;
    ir::Coords coords;
    for (std::size_t dim = 0; dim < groups.size(); ++dim) {
      ir::bind_flat(at_entry, groups[dim], axes[dim]);
      coords.push_back(ir::flatten(groups[dim], ir::extents_of(groups[dim])));
    }
    steps_.push_back(ir::make_definition(packed, at_entry(value), node.sources));
    return packed(coords);
  }

  /// The last two dimensions of `order` are the columns and the depth.
  ir::Tensor add_weight(const ir::Sizes& sizes, DType dtype, std::vector<int> order, DType operand,
                        Weights kind = Weights::Entries) {
    ir::Tensor tensor = graph_.add_intermediate(sizes, dtype);
    ir::Layout layout;
    layout.blocks =
        kernels::weight_blocks(operand, dtype, order[order.size() - 2], order.back(), target_, kind);
    layout.order = std::move(order);
    graph_[tensor.id].role = ir::Role::Folded;
    graph_[tensor.id].layout = std::move(layout);
    return tensor;
  }

  /// Entries that padding may add to a small weight without it counting as packed.
  static constexpr std::int64_t kPaddingAllowance = 4096;

  ir::Graph& graph_;
  const Target& target_;
  PerTensor<std::optional<ir::TensorId>> replacements_;
  std::vector<ir::Node> steps_;
};

}  // namespace

void fold_constants(ir::Graph& graph) {
  const PerTensor<bool> fixed = find_fixed_tensors(graph);
  for (const ir::Node& node : graph.nodes) {
    for (const ir::Store& store : node.stores) {
      if (fixed[store.tensor]) graph[store.tensor].role = ir::Role::Folded;
    }
  }
  std::stable_partition(graph.nodes.begin(), graph.nodes.end(),
                        [&](const ir::Node& node) { return runs_at_load(graph, node); });
}

void pack_weights(ir::Graph& graph, const Target& target) {
  WeightPacker(graph, target).run();
  remove_dead_code(graph);
}

}  // namespace pumice::passes
