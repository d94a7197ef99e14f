#include "ir/rewrite.h"

#include <algorithm>
#include <unordered_set>

namespace pumice::ir {
namespace {

class Walker {
 public:
  explicit Walker(FunctionRef<void(const Expr&)> visit) : visit_(visit) {}

  void walk(const Expr& expr) {
    if (expr.empty() || !seen_.insert(expr->fingerprint).second) return;
    for (const Expr& argument : expr->arguments) walk(argument);
    for (const Index& index : expr->indices) walk(index);
    visit_(expr);
  }

  void walk(const Index& index) {
    if (has_data(index)) for_each_atom(index, [&](const Atom& atom) { walk(atom.value); });
  }

  void walk(const Store& store) {
    for (const Index& coordinate : store.coords) walk(coordinate);
    walk(store.condition);
    walk(store.value);
  }

 private:
  FunctionRef<void(const Expr&)> visit_;
  std::unordered_set<Fingerprint, Fingerprint::Hash> seen_;
};

/// Pointers to the expressions of a node's primitive, const if the node is.
template <typename NodeType>
auto operands_of(NodeType& node) {
  std::vector<decltype(&node.stores[0].value)> operands;
  if (auto* product = std::get_if<Product>(&node.primitive)) {
    operands = {&product->a};
    for (auto& operand : product->b) operands.push_back(&operand);
  }
  if (auto* attention = std::get_if<Attention>(&node.primitive)) {
    operands = {&attention->query, &attention->key, &attention->value, &attention->score};
  }
  if (auto* scan = std::get_if<Scan>(&node.primitive)) operands = {&scan->element, &scan->restarts};
  if (auto* sort = std::get_if<Sort>(&node.primitive)) operands = {&sort->key};
  return operands;
}

void add_once(std::vector<TensorId>& tensors, TensorId tensor) {
  if (std::find(tensors.begin(), tensors.end(), tensor) == tensors.end()) tensors.push_back(tensor);
}

}  // namespace

void Rewriter::bind(const Coords& from, const Coords& to) {
  for (std::size_t i = 0; i < from.size(); ++i) {
    if (!from[i].is_constant() && !identical(from[i], to.at(i)))
      bindings_.emplace_back(as_atom(from[i])->id, to[i]);
  }
}

Index Rewriter::operator()(const Index& index) {
  if (!index.varies()) return index;
  return ir::substitute(index, [&](const Atom& atom) -> std::optional<Index> {
    if (atom.kind == Atom::Kind::Data) return checked_index((*this)(atom.value), atom.left);
    if (atom.kind != Atom::Kind::Axis) return std::nullopt;
    for (const auto& [id, replacement] : bindings_) {
      if (id == atom.id) return replacement;
    }
    return std::nullopt;
  });
}

Coords Rewriter::operator()(const Coords& coords) {
  Coords rewritten;
  rewritten.reserve(coords.size());
  for (const Index& coordinate : coords) rewritten.push_back((*this)(coordinate));
  return rewritten;
}

Expr Rewriter::operator()(const Expr& expr) {
  if (expr.empty() || expr->op == Op::Constant || (bindings_.empty() && !before && !after)) return expr;
  if (const auto known = done_.find(expr->fingerprint); known != done_.end()) return known->second;
  if (before) {
    if (const auto replacement = before(expr)) return done_[expr->fingerprint] = *replacement;
  }
  std::vector<Expr> arguments;
  bool changed = false;
  for (const Expr& argument : expr->arguments) {
    arguments.push_back((*this)(argument));
    changed |= !identical(arguments.back(), argument);
  }
  Coords indices = (*this)(expr->indices);
  changed |= !identical(indices, expr->indices);
  Expr rewritten = changed ? rebuild(*expr, std::move(arguments), std::move(indices)) : expr;
  if (after) rewritten = after(rewritten);
  return done_[expr->fingerprint] = rewritten;
}

void Rewriter::apply(Store& store) {
  store.coords = (*this)(store.coords);
  store.value = (*this)(store.value);
  store.condition = both((*this)(store.condition), {});
}

void Rewriter::apply(Node& node) {
  for (Expr* operand : operands_of(node)) *operand = (*this)(*operand);
  for (Store& store : node.stores) apply(store);
}

void bind_flat(Rewriter& rewriter, const Coords& axes, const Index& position) {
  rewriter.bind(axes, unflatten(position, extents_of(axes)));
}

bool has_result(const Expr& expr) {
  bool found = false;
  for_each_node(expr, [&](const Expr& node) { found |= node->op == Op::Result; });
  return found;
}

Expr substitute(const Expr& expr, const Coords& from, const Coords& to) {
  Rewriter rewriter;
  rewriter.bind(from, to);
  return rewriter(expr);
}

void for_each_node(const Expr& expr, FunctionRef<void(const Expr&)> visit) { Walker(visit).walk(expr); }

void for_each_node(const Store& store, FunctionRef<void(const Expr&)> visit) { Walker(visit).walk(store); }

void for_each_node(const Node& node, FunctionRef<void(const Expr&)> visit) {
  Walker walker(visit);
  for (const Node& first : node.prologue) walker.walk(first.stores[0]);
  for (const Expr* operand : operands_of(node)) walker.walk(*operand);
  for (const Store& store : node.stores) walker.walk(store);
}

std::set<int> free_axes(const Expr& expr) {
  std::set<int> ids;
  for_each_node(expr, [&](const Expr& node) {
    for (const Index& index : node->indices) {
      for_each_atom(index, [&](const Atom& atom) {
        if (atom.kind == Atom::Kind::Axis) ids.insert(atom.id);
      });
    }
  });
  if (expr.empty() || !expr->has_reduce) return ids;
  for_each_node(expr, [&](const Expr& node) {
    if (node->op != Op::Reduce) return;
    for (const Index& axis : node->indices) ids.erase(as_atom(axis)->id);
  });
  return ids;
}

std::set<int> free_axes(const Index& index) { return free_axes(Expr(index)); }

bool contains(const std::set<int>& ids, const Index& axis) {
  return !axis.is_constant() && ids.contains(as_atom(axis)->id);
}

std::vector<TensorId> tensors_read(const Node& node) {
  if (const auto* custom = std::get_if<Custom>(&node.primitive)) return custom->reads;
  std::vector<TensorId> tensors;
  for_each_node(node, [&](const Expr& expr) {
    if (expr->op == Op::Load) add_once(tensors, expr->tensor());
  });
  return tensors;
}

std::vector<TensorId> tensors_read(const Expr& expr) {
  std::vector<TensorId> tensors;
  for_each_node(expr, [&](const Expr& node) {
    if (node->op == Op::Load) add_once(tensors, node->tensor());
  });
  return tensors;
}

std::vector<TensorId> tensors_written(const Node& node) {
  if (const auto* custom = std::get_if<Custom>(&node.primitive)) return custom->writes;
  std::vector<TensorId> tensors;
  for (const Store& store : node.stores) add_once(tensors, store.tensor);
  return tensors;
}

Expr line_operand(const Node& node) {
  if (const auto* scan = std::get_if<Scan>(&node.primitive)) return scan->element;
  const auto* sort = std::get_if<Sort>(&node.primitive);
  return sort != nullptr ? sort->key : Expr();
}

ProductAxes product_axes(const Node& node) {
  const auto& product = std::get<Product>(node.primitive);
  const auto batch = static_cast<std::size_t>(product.batch_axes);
  const auto rows = static_cast<std::size_t>(product.row_axes);
  return {slice(node.axes, 0, batch), slice(node.axes, batch, rows),
          slice(node.axes, batch + rows, node.axes.size() - batch - rows)};
}

bool is_definition(const Node& node) {
  return std::holds_alternative<Map>(node.primitive) && node.stores.size() == 1 &&
         node.stores[0].condition.empty() && identical(node.stores[0].coords, node.axes);
}

Node make_definition(const Tensor& tensor, const Expr& value, std::vector<int> sources) {
  const Coords axes = axes_for(tensor.sizes);
  return {axes, Map{}, {{tensor.id, axes, value, {}}}, std::move(sources)};
}

Expr value_at(const Node& definition, const Coords& coords) {
  Expr value = substitute(definition.stores[0].value, definition.axes, coords);
  // An index from the data must be checked even if the value does not depend on it.
  for (std::size_t dim = 0; dim < coords.size(); ++dim) {
    if (has_data(coords[dim]) && !contains(free_axes(definition.stores[0].value), definition.axes[dim])) {
      value = call("after_check", value.type(), {value, Expr(coords[dim])});
    }
  }
  return value;
}

}  // namespace pumice::ir
