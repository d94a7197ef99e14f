// Products of the same left operand: query, key and value side by side, and gate and up in one epilogue.
#include <algorithm>

#include "passes/analysis.h"

namespace pumice::passes {
namespace {

/// Columns at which a sibling may start without breaking up vector stores.
constexpr std::int64_t kColumnAlignment = 8;
constexpr std::size_t kMostSiblings = 4;

const ir::Product& product_of(const ir::Node& node) { return std::get<ir::Product>(node.primitive); }

/// Equal for products that can share their loads of the left operand.
std::optional<Fingerprint> sibling_key(const ir::Graph& graph, const ir::Node& node) {
  const auto* product = std::get_if<ir::Product>(&node.primitive);
  if (product == nullptr || product->b.size() != 1 || runs_at_load(graph, node) ||
      ir::product_axes(node).columns.size() != 1) {
    return std::nullopt;
  }
  ir::Coords depth;
  for (const ir::Index& axis : product->depth)
    depth.push_back(ir::Index::axis(-1 - static_cast<int>(depth.size()), ir::extent_of(axis)));
  Fingerprint key = ir::substitute(product->a, product->depth, depth)->fingerprint;
  for (const ir::Index& axis : ir::joined({ir::slice(node.axes, 0, node.axes.size() - 1), depth}))
    key.add(axis.fingerprint());
  return key.add(product->batch_axes).add(static_cast<int>(product->operand));
}

/// One product with the results of both.
ir::Node as_two_results(const ir::Node& first, const ir::Node& second) {
  ir::Rewriter renumber;
  renumber.before = [](const ir::Expr& expr) {
    return expr->op == ir::Op::Result ? std::optional(ir::result(1, expr.type())) : std::nullopt;
  };
  ir::Node joined = first;
  for (ir::Store store : second.stores) {
    renumber.apply(store);
    joined.stores.push_back(std::move(store));
  }
  auto& product = std::get<ir::Product>(joined.primitive);
  product.b.push_back(ir::substitute(product_of(second).b[0], product_of(second).depth, product.depth));
  add_sources(joined, second);
  return joined;
}

/// Builds one right operand for siblings whose own have the same form, by concatenating each of their
/// constants.
class OperandZipper {
 public:
  OperandZipper(ir::Graph& graph, ir::Index column, ir::Sizes widths)
      : graph_(graph), column_(std::move(column)), widths_(std::move(widths)) {}

  std::optional<ir::Expr> zip(const std::vector<ir::Expr>& parts) {
    const ir::Expr& first = parts[0];
    const auto all = [&](const auto& test) { return std::all_of(parts.begin(), parts.end(), test); };
    if (all([&](const ir::Expr& part) { return ir::identical(part, first); }) &&
        !ir::contains(ir::free_axes(first), column_))
      return first;
    const bool alike = all([&](const ir::Expr& part) {
      return part->op == first->op && part->values == first->values && part->function == first->function &&
             part->arguments.size() == first->arguments.size() &&
             ir::identical(part->indices, first->indices);
    });
    if (!alike) return std::nullopt;
    if (first->op == ir::Op::Load) return concatenate(parts);
    if (first->arguments.empty() || !first->indices.empty()) return std::nullopt;
    std::vector<ir::Expr> arguments;
    for (std::size_t i = 0; i < first->arguments.size(); ++i) {
      std::vector<ir::Expr> column;
      for (const ir::Expr& part : parts) column.push_back(part->arguments[i]);
      const std::optional<ir::Expr> argument = zip(column);
      if (!argument) return std::nullopt;
      arguments.push_back(*argument);
    }
    return ir::rebuild(*first, std::move(arguments), {});
  }

  std::vector<ir::Node> constants;

 private:
  std::optional<ir::Expr> concatenate(const std::vector<ir::Expr>& loads) {
    if (const auto known = done_.find(loads[0]->fingerprint); known != done_.end()) return known->second;
    const ir::Coords& coords = loads[0]->indices;
    const auto uses_column = [&](const ir::Index& index) {
      return ir::contains(ir::free_axes(index), column_);
    };
    const auto dim =
        static_cast<std::size_t>(std::find_if(coords.begin(), coords.end(), uses_column) - coords.begin());
    if (std::count_if(coords.begin(), coords.end(), uses_column) != 1 || !ir::identical(coords[dim], column_))
      return std::nullopt;
    ir::Sizes sizes = graph_[loads[0]->tensor()].sizes;
    sizes[dim] = ir::extent_of(column_);
    const ir::Coords axes = ir::axes_for(sizes);
    ir::Expr value;
    ir::Index end = sizes[dim];
    for (std::size_t i = loads.size(); i-- > 0; end = end - widths_[i]) {
      const ir::Tensor part = graph_.handle(loads[i]->tensor());
      ir::Sizes expected = sizes;
      expected[dim] = part.sizes[dim];
      if (!ir::identical(part.sizes, expected)) return std::nullopt;
      ir::Coords at = axes;
      at[dim] = axes[dim] - (end - widths_[i]);
      value = value.empty() ? part(at) : ir::branch(axes[dim] < end, part(at), value);
    }
    const ir::Tensor whole = graph_.add_intermediate(sizes, graph_[loads[0]->tensor()].dtype);
    graph_[whole.id].role = ir::Role::Folded;
    constants.push_back(ir::make_definition(whole, value, {}));
    return done_[loads[0]->fingerprint] = whole(coords);
  }

  ir::Graph& graph_;
  ir::Index column_;
  ir::Sizes widths_;
  std::map<Fingerprint, ir::Expr> done_;
};

/// One product with the columns of all siblings. Nodes that join their weights go to `constants`.
std::optional<ir::Node> side_by_side(ir::Graph& graph, const std::vector<const ir::Node*>& siblings,
                                     std::vector<ir::Node>& constants) {
  ir::Sizes widths;
  ir::Index total = 0;
  for (const ir::Node* sibling : siblings) {
    widths.push_back(ir::extent_of(sibling->axes.back()));
    total = total + widths.back();
  }
  ir::Node merged = *siblings[0];
  merged.stores.clear();
  const ir::Index column = merged.axes.back() =
      ir::Index::axis(static_cast<int>(merged.axes.size()) - 1, total);
  auto& product = std::get<ir::Product>(merged.primitive);

  std::vector<ir::Expr> operands;
  ir::Index start = 0;
  for (std::size_t i = 0; i < siblings.size(); start = start + widths[i++]) {
    const ir::Node& sibling = *siblings[i];
    operands.push_back(ir::substitute(product_of(sibling).b[0],
                                      ir::joined({product_of(sibling).depth, {sibling.axes.back()}}),
                                      ir::joined({product.depth, {column}})));
    ir::Rewriter shifted;
    shifted.bind({sibling.axes.back()}, {column - start});
    for (ir::Store store : sibling.stores) {
      shifted.apply(store);
      const ir::Expr own = ir::Expr(column >= start) & (column < start + widths[i]);
      store.condition = store.condition.empty() ? own : ir::branch(own, store.condition, false);
      merged.stores.push_back(std::move(store));
    }
    add_sources(merged, sibling);
  }
  OperandZipper zipper(graph, column, widths);
  const std::optional<ir::Expr> b = zipper.zip(operands);
  if (!b) return std::nullopt;
  product.b = {*b};
  constants = std::move(zipper.constants);
  return merged;
}

bool are_independent(const ir::Node& first, const ir::Node& second) {
  const auto disjoint = [](const std::vector<ir::TensorId>& left, const std::vector<ir::TensorId>& right) {
    return std::find_first_of(left.begin(), left.end(), right.begin(), right.end()) == left.end();
  };
  return disjoint(ir::tensors_written(first), ir::tensors_read(second)) &&
         disjoint(ir::tensors_read(first), ir::tensors_written(second)) &&
         disjoint(ir::tensors_written(first), ir::tensors_written(second));
}

/// Joins two products whose results only one map reads, which can then be the epilogue of both.
void combine_results(ir::Graph& graph, const Target& target) {
  const Usage usage(graph);
  Hazards hazards(graph);
  std::map<std::pair<Fingerprint, std::size_t>, std::size_t> waiting;
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    ir::Node& node = graph.nodes[position];
    const std::optional<Fingerprint> key = sibling_key(graph, node);
    const std::vector<std::size_t>& readers =
        key ? usage.readers[node.stores[0].tensor] : std::vector<std::size_t>();
    if (key && readers.size() == 1 && can_be_epilogue(graph, graph.nodes[readers[0]])) {
      const auto [entry, is_first] =
          waiting.try_emplace({Fingerprint(*key).add(node.axes.back().fingerprint()), readers[0]}, position);
      ir::Node& first = graph.nodes[entry->second];
      if (!is_first && hazards.commutes_since(node, entry->second) && are_independent(first, node)) {
        if (ir::Node joined = as_two_results(first, node); fits_one_kernel(graph, joined, target)) {
          first = std::move(joined);
          clear(node);
          hazards.note(first, entry->second);
          waiting.erase(entry);
        }
      }
    }
    hazards.note(node, position);
  }
}

void join_columns(ir::Graph& graph, const Target& target) {
  Hazards hazards(graph);
  std::map<Fingerprint, std::size_t> open;
  std::vector<std::vector<std::size_t>> families;
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    const ir::Node& node = graph.nodes[position];
    const std::optional<Fingerprint> key = sibling_key(graph, node);
    const ir::Index width = key ? ir::extent_of(node.axes.back()) : ir::Index(1);
    if (key && is_fixed(graph, product_of(node).b[0]) && width.is_constant() &&
        ir::divisible(width, kColumnAlignment)) {
      const auto family = open.find(*key);
      std::vector<std::size_t>* members = family == open.end() ? nullptr : &families[family->second];
      // The family runs where its first member did.
      if (members != nullptr && members->size() < kMostSiblings &&
          hazards.commutes_since(node, members->front()) &&
          are_independent(graph.nodes[members->front()], node)) {
        members->push_back(position);
      } else {
        open[*key] = families.size();
        families.push_back({position});
      }
    }
    hazards.note(node, position);
  }

  std::vector<ir::Node> constants;
  for (const std::vector<std::size_t>& family : families) {
    if (family.size() == 1) continue;
    std::vector<const ir::Node*> siblings;
    for (const std::size_t member : family) siblings.push_back(&graph.nodes[member]);
    std::vector<ir::Node> weights;
    std::optional<ir::Node> merged = side_by_side(graph, siblings, weights);
    if (!merged || !fits_one_kernel(graph, *merged, target)) continue;
    for (const std::size_t member : family) clear(graph.nodes[member]);
    graph.nodes[family[0]] = std::move(*merged);
    constants.insert(constants.end(), weights.begin(), weights.end());
  }
  add_load_steps(graph, std::move(constants));
}

}  // namespace

void merge_products(ir::Graph& graph, const Target& target) {
  combine_results(graph, target);
  join_columns(graph, target);
  remove_dead_code(graph);
}

}  // namespace pumice::passes
