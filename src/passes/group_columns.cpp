// A rotary embedding mixes each column of a product with a partner, and a recurrent cell or a gate mixes
// equal parts of its row. Such a map cannot be an epilogue as it stands. It can once the product computes the
// columns that belong together as its several results.
#include <algorithm>

#include "passes/analysis.h"

namespace pumice::passes {
namespace {

constexpr int kMostGates = 4;

/// Groups of `count` columns, each `distance` after the last.
struct Grouping {
  int count;
  std::int64_t distance;

  std::int64_t span() const { return count * distance; }
  ir::Index place_of(const ir::Index& group, int member) const {
    return group / distance * span() + member * distance + group % distance;
  }
  ir::Index member_at(const ir::Index& column) const { return column / distance % count; }
  ir::Index group_at(const ir::Index& column) const {
    return ir::recombine(column / span() * distance + column % distance);
  }
};

/// The node with a point for each group along an axis, and its stores once for each member.
ir::Node with_grouped_axis(const ir::Node& node, std::size_t axis, Grouping grouping) {
  ir::Node grouped = node;
  grouped.axes[axis] =
      ir::Index::axis(static_cast<int>(axis), ir::extent_of(node.axes[axis]) / grouping.count);
  grouped.stores.clear();
  auto* product = std::get_if<ir::Product>(&grouped.primitive);
  if (product != nullptr) product->b.clear();
  for (int member = 0; member < grouping.count; ++member) {
    ir::Rewriter at_member;
    at_member.bind({node.axes[axis]}, {grouping.place_of(grouped.axes[axis], member)});
    at_member.before = [&](const ir::Expr& expr) {
      return expr->op == ir::Op::Result ? std::optional(ir::result(member, expr.type())) : std::nullopt;
    };
    if (product != nullptr) product->b.push_back(at_member(std::get<ir::Product>(node.primitive).b[0]));
    for (ir::Store store : node.stores) {
      at_member.apply(store);
      grouped.stores.push_back(std::move(store));
    }
  }
  return grouped;
}

/// Whether the reader has one load of the tensor for each member of a group.
bool reads_each_member(const ir::Node& reader, ir::TensorId tensor, Grouping grouping) {
  std::set<std::int64_t> members;
  for (const ir::Expr& load : loads_of(reader, tensor)) {
    const ir::Index member = grouping.member_at(load->indices.back());
    if (!member.is_constant() || !members.insert(member.constant_term()).second) return false;
  }
  return std::ssize(members) == grouping.count;
}

/// The reader of a rotation, paired along an axis so that each point has both partners.
std::optional<ir::Node> paired_reader(const ir::Graph& graph, const ir::Node& reader, ir::TensorId tensor,
                                      Grouping pairs) {
  if (!can_be_epilogue(graph, reader) || reader.stores.size() != 1) return std::nullopt;
  for (std::size_t axis = reader.axes.size(); axis-- > 0;) {
    if (!ir::divisible(ir::extent_of(reader.axes[axis]), pairs.span())) continue;
    ir::Node paired = with_grouped_axis(reader, axis, pairs);
    if (reads_each_member(paired, tensor, pairs)) return paired;
  }
  return std::nullopt;
}

class ColumnGrouper {
 public:
  ColumnGrouper(ir::Graph& graph, const Target& target) : graph_(graph), target_(target), usage_(graph) {}

  void pair_rotations() {
    for (ir::Node& node : graph_.nodes) {
      if (const std::optional<Grouping> pairs = can_group(node) ? find_pairs(node) : std::nullopt)
        pair(node, *pairs);
    }
  }

  bool separate_gates() {
    bool changed = false;
    for (ir::Node& node : graph_.nodes) {
      ir::Node* reader =
          can_group(node) && node.stores.size() == 1 ? only_reader(node.stores[0].tensor) : nullptr;
      if (reader == nullptr || !can_be_epilogue(graph_, *reader)) continue;
      const ir::TensorId tensor = node.stores[0].tensor;
      const ir::Index width = ir::extent_of(node.axes.back());
      const auto count = static_cast<int>(loads_of(*reader, tensor).size());
      if (count < 2 || count > kMostGates || !width.is_constant() || !ir::divisible(width, count) ||
          width.is(0) || !ir::identical(graph_[tensor].sizes.back(), width))
        continue;
      const Grouping gates = {count, width.constant_term() / count};
      std::optional<ir::Node> grouped = grouped_product(node, gates);
      if (!grouped || !reads_each_member(*reader, tensor, gates) ||
          !fits_one_kernel(graph_, *reader, target_, count - 1))
        continue;
      separate_members(*grouped, *reader, tensor, gates);
      node = *std::move(grouped);
      changed = true;
    }
    return changed;
  }

 private:
  bool can_group(const ir::Node& node) const {
    const auto* product = std::get_if<ir::Product>(&node.primitive);
    return product != nullptr && product->b.size() == 1 && ir::product_axes(node).columns.size() == 1 &&
           !runs_at_load(graph_, node);
  }

  ir::Node* only_reader(ir::TensorId tensor) const {
    const bool private_to_one = is_free(graph_[tensor]) && !graph_[tensor].sizes.empty() &&
                                usage_.writers[tensor].size() == 1 && usage_.readers[tensor].size() == 1;
    return private_to_one ? &graph_.nodes[usage_.readers[tensor][0]] : nullptr;
  }

  /// Partners are neighbours, or half of the reader's last axis apart.
  std::optional<Grouping> find_pairs(const ir::Node& product) const {
    for (const ir::Store& store : product.stores) {
      const ir::Node* reader = only_reader(store.tensor);
      if (reader == nullptr || reader->axes.empty() || loads_of(*reader, store.tensor).size() < 2) continue;
      for (const ir::Index& axis : reader->axes) {
        if (!ir::extent_of(axis).is_constant()) continue;
        for (const std::int64_t distance : {std::int64_t{1}, ir::extent_of(axis).constant_term() / 2}) {
          const Grouping pairs = {2, distance};
          const auto whole_pairs = [&](const ir::Store& any) {
            return ir::divisible(graph_[any.tensor].sizes.back(), pairs.span());
          };
          if (distance > 0 && std::ranges::all_of(product.stores, whole_pairs) &&
              paired_reader(graph_, *reader, store.tensor, pairs))
            return pairs;
        }
      }
    }
    return std::nullopt;
  }

  std::optional<ir::Node> grouped_product(const ir::Node& product, Grouping grouping) const {
    ir::Node grouped = with_grouped_axis(product, product.axes.size() - 1, grouping);
    const auto is_one_member = [&](const ir::Store& store) {
      return grouping.member_at(store.coords.back()).is_constant();
    };
    const int further_buffers = static_cast<int>(product.stores.size()) * (grouping.count - 1);
    if (!std::ranges::all_of(grouped.stores, is_one_member) ||
        !fits_one_kernel(graph_, grouped, target_, further_buffers))
      return std::nullopt;
    return grouped;
  }

  void pair(ir::Node& product, Grouping pairs) {
    std::optional<ir::Node> paired = grouped_product(product, pairs);
    if (!paired) return;
    for (const ir::Store& store : product.stores) {
      ir::Node* reader = only_reader(store.tensor);
      std::optional<ir::Node> both =
          reader != nullptr ? paired_reader(graph_, *reader, store.tensor, pairs) : std::nullopt;
      if (!both || !fits_one_kernel(graph_, *both, target_, 1)) continue;
      separate_members(*paired, *both, store.tensor, pairs);
      *reader = std::move(*both);
    }
    product = *std::move(paired);
  }

  /// Gives each member of the groups a tensor of its own, which the reader then reads one to one.
  void separate_members(ir::Node& product, ir::Node& reader, ir::TensorId tensor, Grouping grouping) {
    ir::Sizes sizes = graph_[tensor].sizes;
    sizes.back() = sizes.back() / grouping.count;
    const DType dtype = graph_[tensor].dtype;
    std::vector<ir::Tensor> members;
    while (std::ssize(members) < grouping.count) members.push_back(graph_.add_intermediate(sizes, dtype));
    const auto move_to_member = [&](ir::Coords& coords) {
      const ir::Index column = std::exchange(coords.back(), grouping.group_at(coords.back()));
      return members.at(static_cast<std::size_t>(grouping.member_at(column).constant_term()));
    };
    for (ir::Store& store : product.stores) {
      if (store.tensor == tensor) store.tensor = move_to_member(store.coords).id;
    }
    ir::Rewriter rewriter;
    rewriter.after = [&](const ir::Expr& expr) {
      if (expr->op != ir::Op::Load || expr->tensor() != tensor) return expr;
      ir::Coords coords = expr->indices;
      const ir::Tensor member = move_to_member(coords);
      return member(coords);
    };
    rewriter.apply(reader);
  }

  ir::Graph& graph_;
  const Target& target_;
  const Usage usage_;
};

}  // namespace

void pair_rotated_columns(ir::Graph& graph, const Target& target) {
  ColumnGrouper(graph, target).pair_rotations();
}

bool separate_gates(ir::Graph& graph, const Target& target) {
  return ColumnGrouper(graph, target).separate_gates();
}

}  // namespace pumice::passes
