// The layout of each tensor. A product or attention says in which order it walks its operands and results,
// and the maps between them follow their largest input, so that a repack appears only where two kernels
// disagree.
#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "kernels/access_pattern.h"
#include "kernels/generate.h"
#include "kernels/product_tiles.h"
#include "passes/analysis.h"

namespace pumice::passes {
namespace {

/// Constants smaller than this are not worth a copy in another order.
constexpr std::int64_t kLeastReorderedConstant = 64;
/// Multiply-adds from which a product gains more from a repacked operand than the copy costs.
constexpr std::int64_t kLeastRepackedWork = std::int64_t{1} << 28;

/// Rows from which the right operand is read so often that a copy in blocks pays.
constexpr std::int64_t kLeastRowsToPack = 1024;
/// From this size an input crosses the bus faster in whole lines, even at the cost of a dispatch.
constexpr std::int64_t kLeastRaggedInputBytes = 512 << 10;

/// The order of dimensions that makes `coords` contiguous as `axes` count up, the last fastest.
std::vector<int> order_for(const ir::Coords& coords, const ir::Coords& axes) {
  std::vector<std::ptrdiff_t> fastest;
  for (const ir::Index& coordinate : coords) {
    const std::set<int> used = ir::free_axes(coordinate);
    const auto last = std::find_if(axes.rbegin(), axes.rend(),
                                   [&](const ir::Index& axis) { return ir::contains(used, axis); });
    fastest.push_back(axes.rend() - last);
  }
  std::vector<int> order(coords.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int left, int right) {
    return fastest[static_cast<std::size_t>(left)] < fastest[static_cast<std::size_t>(right)];
  });
  return order;
}

/// Whether each output has a reduction to itself, as in a convolution and not as in a norm.
bool has_own_reduction(const ir::Node& node) {
  const std::set<int> all = ir::free_axes(node.stores[0].value);
  bool own = true;
  ir::for_each_node(node, [&](const ir::Expr& expr) {
    own &= expr->op != ir::Op::Reduce ||
           ((expr->indices.size() > 1 || kernels::is_window(expr)) && ir::free_axes(expr) == all);
  });
  return own;
}

/// Whether the node is a product with no window.
bool is_plain_product(const ir::Node& node) {
  const auto* product = std::get_if<ir::Product>(&node.primitive);
  return product != nullptr && std::ranges::count_if(product->depth, [](const ir::Index& axis) {
                                 return !axis.is_constant();
                               }) == 1;
}

class LayoutChooser {
 public:
  LayoutChooser(ir::Graph& graph, const Target& target) : graph_(graph), target_(target), usage_(graph) {}

  void run() {
    if (target_.storage != ir::Storage::Buffer || target_.packed_dim) apply_overrides();
    for (const ir::Node& node : graph_.nodes) prefer_for_operands(node);
    for (ir::Node& node : graph_.nodes) {
      if (is_heavy(node)) {
        for (const ir::Store& store : node.stores) prefer(store.tensor, store.coords, node.axes, true);
      } else {
        follow_input(node);
      }
    }
    for (ir::TensorInfo& tensor : graph_.tensors) {
      if (!tensor.layout) tensor.layout = ir::Layout::contiguous(static_cast<int>(tensor.sizes.size()));
    }
    if (!target_.optimise) return;
    reorder_window_weights();
    copy_ragged_inputs();
    if (target_.storage == ir::Storage::Buffer && !target_.packed_dim) repack_operands();
  }

 private:
  /// The first preference for a tensor stands. A kernel that loads vectors also wants its rows aligned.
  void prefer(ir::TensorId id, const ir::Coords& coords, const ir::Coords& axes, bool aligned) {
    ir::TensorInfo& tensor = graph_[id];
    if (tensor.layout || coords.empty()) return;
    ir::Layout layout;
    layout.order = order_for(coords, axes);
    const auto inner = static_cast<std::size_t>(layout.order.back());
    const std::int64_t length = graph_.symbols.hint(tensor.sizes[inner]);
    const std::int64_t vector =
        std::min(kernels::kVectorBytes / size_of(tensor.dtype), ceil_power_of_two(length));
    // Padding would break up a reader that runs on from one row to the next.
    const bool whole_rows =
        ir::as_atom(coords[inner]) != nullptr && ir::as_atom(coords[inner])->kind == ir::Atom::Kind::Axis;
    if (aligned && whole_rows && !ir::divisible(tensor.sizes[inner], std::min<std::int64_t>(vector, 8)) &&
        !ir::identical(ir::product(tensor.sizes), tensor.sizes[inner])) {
      layout.blocks = {{layout.order.back(), std::min<std::int64_t>(vector, 8)}};
    }
    tensor.layout = std::move(layout);
  }

  void prefer_for(const ir::Expr& operand, const ir::Coords& axes) {
    ir::for_each_node(operand, [&](const ir::Expr& load) {
      if (load->op == ir::Op::Load) prefer(load->tensor(), load->indices, axes, true);
    });
  }

  /// Interleaves the rows or columns of an operand that lies along the depth, so that each load of a team
  /// covers whole cache lines. Returns whether its sizes allow that.
  bool block_operand(ir::TensorId id, const ir::Coords& coords, const ir::Node& node, bool is_left) {
    const DType operand = std::get<ir::Product>(node.primitive).operand;
    ir::Coords side = is_left ? ir::product_axes(node).rows : ir::product_axes(node).columns;
    std::erase_if(side, [](const ir::Index& axis) { return axis.is_constant(); });
    ir::TensorInfo& tensor = graph_[id];
    if (side.empty() || tensor.dtype != operand || !tensor.layout || !tensor.layout->blocks.empty())
      return false;
    const auto along_side = [&](const ir::Index& coordinate) {
      return ir::identical(coordinate, side.back());
    };
    const auto side_dim = static_cast<int>(std::ranges::find_if(coords, along_side) - coords.begin());
    const int depth_dim = tensor.layout->order.back();
    if (side_dim == std::ssize(coords) || side_dim == depth_dim) return false;
    const std::vector<ir::Layout::Block> blocks =
        is_left ? kernels::activation_blocks(operand, kernels::typical_count(graph_, side), side_dim,
                                             depth_dim, target_)
                : kernels::weight_blocks(operand, operand, side_dim, depth_dim, target_);
    const ir::Index& depth = tensor.sizes[static_cast<std::size_t>(depth_dim)];
    if (blocks.empty() || !ir::divisible(depth, blocks.back().size) || depth.is(blocks.back().size))
      return false;
    tensor.layout->blocks = blocks;
    return true;
  }

  void prefer_for_operands(const ir::Node& node) {
    if (const auto* product = std::get_if<ir::Product>(&node.primitive)) {
      const ir::Coords axes = ir::joined({node.axes, product->depth});
      const ir::Expr left = kernels::main_load(graph_, product->a);
      const bool is_open = !left.empty() && !graph_[left->tensor()].layout && is_free(graph_[left->tensor()]);
      prefer_for(product->a, axes);
      if (is_open && std::ranges::all_of(usage_.readers[left->tensor()], [&](std::size_t reader) {
            return is_plain_product(graph_.nodes[reader]);
          }))
        block_operand(left->tensor(), left->indices, node, true);
      for (const ir::Expr& operand : product->b) prefer_for(operand, axes);
    } else if (const auto* attention = std::get_if<ir::Attention>(&node.primitive)) {
      const ir::Coords rows = ir::slice(node.axes, 0, node.axes.size() - 1);
      prefer_for(attention->query, ir::joined({rows, {attention->depth_axis}}));
      prefer_for(attention->key, ir::joined({rows, {attention->key_axis, attention->depth_axis}}));
      prefer_for(attention->value, ir::joined({rows, {attention->key_axis, node.axes.back()}}));
      prefer_for(attention->score, ir::joined({rows, {attention->key_axis}}));
    }
  }

  void follow_input(const ir::Node& node) {
    const ir::Expr operand = ir::line_operand(node);
    for (const ir::Store& store : node.stores) {
      const ir::Expr load = kernels::main_load(graph_, operand.empty() ? store.value : operand);
      if (graph_[store.tensor].layout || load.empty() || !graph_[load->tensor()].layout) continue;
      // A smaller input is being broadcast, and says nothing of the order.
      if (points_of(graph_, load) < kernels::count_points(graph_, node.axes)) continue;
      prefer(store.tensor, store.coords,
             kernels::in_memory_order(graph_, load->tensor(), load->indices, node.axes), false);
    }
  }

  /// A depthwise convolution reads its weights in vectors of channels, as it does its input.
  void reorder_window_weights() {
    std::vector<ir::Node> steps;
    std::map<std::pair<ir::TensorId, std::vector<int>>, ir::TensorId> copies;
    for (ir::Node& node : graph_.nodes) {
      if (!std::holds_alternative<ir::Map>(node.primitive) || runs_at_load(graph_, node)) continue;
      const ir::Store& store = node.stores[0];
      const ir::Coords axes = kernels::in_memory_order(graph_, store.tensor, store.coords, node.axes);
      if (!store.value->has_reduce || axes.empty() || !has_own_reduction(node)) continue;
      std::map<ir::TensorId, std::vector<int>> wanted;
      ir::for_each_node(node, [&](const ir::Expr& load) {
        if (load->op == ir::Op::Load && is_constant(graph_[load->tensor()]) &&
            element_count(graph_, load->tensor()) >= kLeastReorderedConstant &&
            kernels::stride_along(graph_, load->tensor(), load->indices, axes.back()) > 1) {
          wanted[load->tensor()] = order_for(load->indices, {axes.back()});
        }
      });
      for (const auto& [source, order] : wanted) {
        const auto [entry, added] = copies.try_emplace({source, order});
        if (added) {
          entry->second = graph_.add_intermediate(graph_[source].sizes, graph_[source].dtype).id;
          graph_[entry->second].role = ir::Role::Folded;
          graph_[entry->second].layout.emplace().order = order;
          steps.push_back(make_copy(graph_, source, entry->second, node.sources));
        }
        redirect_loads(graph_, node, source, entry->second);
      }
    }
    add_load_steps(graph_, std::move(steps));
  }

  /// A copy of a large left operand that lies across the depth, which the product would load element by
  /// element, and again for each tile.
  std::optional<ir::TensorId> transposed_copy(const ir::Node& node, const ir::Expr& load) {
    const auto& product = std::get<ir::Product>(node.primitive);
    if (kernels::stride_along(graph_, load->tensor(), load->indices, product.depth.back()) <= 1 ||
        points_of(graph_, load) * kernels::count_points(graph_, ir::product_axes(node).columns) <
            kLeastRepackedWork)
      return std::nullopt;
    const ir::TensorId copy =
        graph_.add_intermediate(graph_[load->tensor()].sizes, graph_[load->tensor()].dtype).id;
    prefer(copy, load->indices, ir::joined({node.axes, product.depth}), true);
    return graph_[copy].layout->order != graph_[load->tensor()].layout->order ? std::optional(copy)
                                                                              : std::nullopt;
  }

  /// A copy of a right operand that is not a weight, laid out as one.
  std::optional<ir::TensorId> packed_copy(const ir::Node& node, const ir::Expr& load) {
    const std::int64_t rows = kernels::count_points(graph_, ir::product_axes(node).rows);
    if (rows < kLeastRowsToPack || points_of(graph_, load) * rows < kLeastRepackedWork) return std::nullopt;
    const ir::TensorId copy =
        graph_.add_intermediate(graph_[load->tensor()].sizes, graph_[load->tensor()].dtype).id;
    prefer(copy, load->indices, ir::joined({node.axes, std::get<ir::Product>(node.primitive).depth}), true);
    const bool blocked = block_operand(copy, load->indices, node, false);
    return blocked || graph_[copy].layout->order != graph_[load->tensor()].layout->order ? std::optional(copy)
                                                                                         : std::nullopt;
  }

  void repack_operands() {
    std::vector<ir::Node> nodes;
    for (ir::Node& node : std::exchange(graph_.nodes, {})) {
      auto* product = std::get_if<ir::Product>(&node.primitive);
      for (std::size_t side = 0; product != nullptr && !product->depth.empty() && side <= product->b.size();
           ++side) {
        ir::Expr& operand = side == 0 ? product->a : product->b[side - 1];
        const ir::Expr load = kernels::main_load(graph_, operand);
        if (load.empty() || is_constant(graph_[load->tensor()]) ||
            graph_[load->tensor()].layout->storage != ir::Storage::Buffer ||
            points_of(graph_, load) < element_count(graph_, load->tensor()))
          continue;
        const std::optional<ir::TensorId> copy =
            side == 0 ? transposed_copy(node, load) : packed_copy(node, load);
        if (!copy || !fits_one_kernel(graph_, node, target_, 1)) continue;
        nodes.push_back(make_copy(graph_, load->tensor(), *copy, node.sources));
        // Only this operand, since the other may read the same tensor in another order.
        ir::Rewriter to_copy;
        to_copy.before = [&](const ir::Expr& part) {
          return ir::identical(part, load) ? std::optional(graph_.handle(*copy)(load->indices))
                                           : std::nullopt;
        };
        operand = to_copy(operand);
      }
      nodes.push_back(std::move(node));
    }
    graph_.nodes = std::move(nodes);
  }

  /// An input whose rows are not whole vectors is copied as it lies before it is reordered.
  void copy_ragged_inputs() {
    std::vector<ir::Node> nodes;
    for (ir::Node& node : std::exchange(graph_.nodes, {})) {
      for (const ir::TensorId read : ir::tensors_read(node)) {
        const ir::TensorInfo input = graph_[read];
        if (input.role != ir::Role::Input || !std::holds_alternative<ir::Map>(node.primitive) ||
            element_count(graph_, read) * size_of(input.dtype) < kLeastRaggedInputBytes ||
            input.layout != ir::Layout::contiguous(static_cast<int>(input.sizes.size())) ||
            graph_.symbols.hint(input.sizes.back()) % 4 == 0)
          continue;
        const ir::Layout& written = *graph_[node.stores[0].tensor].layout;
        if (std::ranges::is_sorted(written.order) && written.blocks.empty()) continue;
        const ir::TensorId copy = graph_.add_intermediate(input.sizes, input.dtype).id;
        graph_[copy].layout = input.layout;
        nodes.push_back(make_copy(graph_, read, copy, node.sources));
        redirect_loads(graph_, node, read, copy);
      }
      nodes.push_back(std::move(node));
    }
    graph_.nodes = std::move(nodes);
  }

  void apply_overrides() {
    for (ir::TensorId id = 0; id < std::ssize(graph_.tensors); ++id) {
      ir::TensorInfo& tensor = graph_[id];
      if (tensor.layout || !is_free(tensor) || usage_.writers[id].empty()) continue;
      const int rank = static_cast<int>(tensor.sizes.size());
      const int dim = std::max(rank - 1 - target_.packed_dim.value_or(rank >= 3 ? 2 : 0), 0);
      ir::Layout texture = ir::Layout::packed(rank, dim, target_.storage);
      if (target_.storage != ir::Storage::Buffer) texture.axis_map = target_.axis_map;
      ir::Sizes bounds;
      for (const ir::Index& size : tensor.sizes) bounds.emplace_back(graph_.symbols.bound(size));
      tensor.layout = texture;
      const auto binds = [&](std::size_t user) {
        return fits_one_kernel(graph_, graph_.nodes[user], target_);
      };
      const bool usable = target_.storage == ir::Storage::Buffer ||
                          (usage_.writers[id].size() == 1 &&
                           kernels::fits_texture(texture, bounds, tensor.dtype, target_.capabilities) &&
                           binds(usage_.writers[id][0]) &&
                           std::all_of(usage_.readers[id].begin(), usage_.readers[id].end(), binds));
      if (!usable)
        tensor.layout = target_.packed_dim ? std::optional(ir::Layout::packed(rank, dim)) : std::nullopt;
    }
  }

  ir::Graph& graph_;
  const Target& target_;
  const Usage usage_;
};

}  // namespace

void choose_layouts(ir::Graph& graph, const Target& target) { LayoutChooser(graph, target).run(); }

void repair_texture_writes(ir::Graph& graph, const Target& target) {
  std::vector<ir::Node> nodes;
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    std::vector<ir::Node> copies;
    const auto to_texture = [&](const ir::Store& store) {
      return graph[store.tensor].layout->storage != ir::Storage::Buffer;
    };
    while (std::any_of(node.stores.begin(), node.stores.end(), to_texture)) {
      const std::optional<ir::TensorId> texture = kernels::unwritable_texture(graph, node, target);
      if (!texture) break;
      const ir::Tensor buffer = graph.add_intermediate(graph[*texture].sizes, graph[*texture].dtype);
      graph[buffer.id].layout = ir::Layout::contiguous(buffer.rank());
      graph[buffer.id].bounds = graph[*texture].bounds;
      for (ir::Store& store : node.stores) store.tensor = store.tensor == *texture ? buffer.id : store.tensor;
      copies.push_back(make_copy(graph, buffer.id, *texture, node.sources));
    }
    nodes.push_back(std::move(node));
    nodes.insert(nodes.end(), copies.begin(), copies.end());
  }
  graph.nodes = std::move(nodes);
}

}  // namespace pumice::passes
