// A rotary embedding mixes each column of a product with a partner, so it cannot be an epilogue as it stands.
// It can once the product computes the two as its two results, and the map writes both.
#include <algorithm>

#include "passes/analysis.h"

namespace pumice::passes {
namespace {

/// Of pairs `distance` apart, the place of one half.
ir::Index place_in_pairs(const ir::Index& pair, std::int64_t distance, int half) {
  return pair / distance * (2 * distance) + half * distance + pair % distance;
}

/// The node with half as many points along an axis, and its stores once for each half of a pair.
ir::Node with_paired_axis(const ir::Node& node, std::size_t axis, std::int64_t distance) {
  ir::Node paired = node;
  paired.axes[axis] = ir::Index::axis(static_cast<int>(axis), ir::extent_of(node.axes[axis]) / 2);
  paired.stores.clear();
  auto* product = std::get_if<ir::Product>(&paired.primitive);
  if (product != nullptr) product->b.clear();
  for (const int half : {0, 1}) {
    ir::Rewriter at_half;
    at_half.bind({node.axes[axis]}, {place_in_pairs(paired.axes[axis], distance, half)});
    at_half.before = [&](const ir::Expr& expr) {
      return expr->op == ir::Op::Result ? std::optional(ir::result(half, expr.type())) : std::nullopt;
    };
    if (product != nullptr) product->b.push_back(at_half(std::get<ir::Product>(node.primitive).b[0]));
    for (ir::Store store : node.stores) {
      at_half.apply(store);
      paired.stores.push_back(std::move(store));
    }
  }
  return paired;
}

ir::Index half_of(const ir::Index& column, std::int64_t distance) { return column / distance % 2; }

/// The reader paired along an axis, such that each of its loads of `tensor` is known to be of one half, and
/// all are of the same pair.
std::optional<ir::Node> paired_reader(const ir::Graph& graph, const ir::Node& reader, ir::TensorId tensor,
                                      std::int64_t distance) {
  if (!can_be_epilogue(graph, reader) || reader.stores.size() != 1) return std::nullopt;
  for (std::size_t axis = reader.axes.size(); axis-- > 0;) {
    if (!ir::divisible(ir::extent_of(reader.axes[axis]), 2 * distance)) continue;
    ir::Node paired = with_paired_axis(reader, axis, distance);
    const std::vector<ir::Expr> loads = loads_of(paired, tensor);
    if (loads.size() == 2 && std::ranges::all_of(loads, [&](const ir::Expr& load) {
          return half_of(load->indices.back(), distance).is_constant();
        })) {
      return paired;
    }
  }
  return std::nullopt;
}

class ColumnPairer {
 public:
  ColumnPairer(ir::Graph& graph, const Target& target) : graph_(graph), target_(target), usage_(graph) {}

  void run() {
    for (ir::Node& node : graph_.nodes) {
      const auto* product = std::get_if<ir::Product>(&node.primitive);
      if (product == nullptr || product->b.size() != 1 || ir::product_axes(node).columns.size() != 1 ||
          runs_at_load(graph_, node))
        continue;
      if (const std::optional<std::int64_t> distance = find_distance(node)) pair(node, *distance);
    }
  }

 private:
  ir::Node* only_reader(ir::TensorId tensor) const {
    const bool private_to_one =
        is_free(graph_[tensor]) && usage_.writers[tensor].size() == 1 && usage_.readers[tensor].size() == 1;
    return private_to_one ? &graph_.nodes[usage_.readers[tensor][0]] : nullptr;
  }

  /// Partners are neighbours, or half of the reader's last axis apart.
  std::optional<std::int64_t> find_distance(const ir::Node& product) const {
    for (const ir::Store& store : product.stores) {
      const ir::Node* reader = only_reader(store.tensor);
      if (reader == nullptr || reader->axes.empty() || loads_of(*reader, store.tensor).size() < 2) continue;
      for (const ir::Index& axis : reader->axes) {
        if (!ir::extent_of(axis).is_constant()) continue;
        for (const std::int64_t distance : {std::int64_t{1}, ir::extent_of(axis).constant_term() / 2}) {
          const auto whole_pairs = [&](const ir::Store& any) {
            return ir::divisible(graph_[any.tensor].sizes.back(), 2 * distance);
          };
          if (distance > 0 && std::ranges::all_of(product.stores, whole_pairs) &&
              paired_reader(graph_, *reader, store.tensor, distance))
            return distance;
        }
      }
    }
    return std::nullopt;
  }

  void pair(ir::Node& product, std::int64_t distance) {
    ir::Node paired = with_paired_axis(product, product.axes.size() - 1, distance);
    const auto is_one_half = [&](const ir::Store& store) {
      return half_of(store.coords.back(), distance).is_constant();
    };
    if (!std::ranges::all_of(paired.stores, is_one_half) ||
        !fits_one_kernel(graph_, paired, target_, static_cast<int>(product.stores.size())))
      return;
    for (const ir::Store& store : product.stores) {
      ir::Node* reader = only_reader(store.tensor);
      std::optional<ir::Node> both =
          reader != nullptr ? paired_reader(graph_, *reader, store.tensor, distance) : std::nullopt;
      if (!both || !fits_one_kernel(graph_, *both, target_, 1)) continue;
      separate_halves(paired, *both, store.tensor, distance);
      *reader = std::move(*both);
    }
    product = std::move(paired);
  }

  /// Gives each half of the tensor a tensor of its own, which the reader then reads one to one.
  void separate_halves(ir::Node& product, ir::Node& reader, ir::TensorId tensor, std::int64_t distance) {
    ir::Sizes sizes = graph_[tensor].sizes;
    sizes.back() = sizes.back() / 2;
    const DType dtype = graph_[tensor].dtype;
    const std::array halves = {graph_.add_intermediate(sizes, dtype), graph_.add_intermediate(sizes, dtype)};
    const auto move_to_half = [&](ir::Coords& coords) {
      const ir::Index column =
          std::exchange(coords.back(), coords.back() / (2 * distance) * distance + coords.back() % distance);
      coords.back() = ir::recombine(coords.back());
      return halves.at(static_cast<std::size_t>(half_of(column, distance).constant_term()));
    };
    for (ir::Store& store : product.stores) {
      if (store.tensor == tensor) store.tensor = move_to_half(store.coords).id;
    }
    ir::Rewriter rewriter;
    rewriter.after = [&](const ir::Expr& expr) {
      if (expr->op != ir::Op::Load || expr->tensor() != tensor) return expr;
      ir::Coords coords = expr->indices;
      const ir::Tensor half = move_to_half(coords);
      return half(coords);
    };
    rewriter.apply(reader);
  }

  ir::Graph& graph_;
  const Target& target_;
  const Usage usage_;
};

}  // namespace

void pair_rotated_columns(ir::Graph& graph, const Target& target) { ColumnPairer(graph, target).run(); }

}  // namespace pumice::passes
