#pragma once

#include <functional>
#include <set>
#include <unordered_map>

#include "ir/atom.h"
#include "ir/expr_node.h"
#include "ir/graph.h"

namespace pumice::ir {

/// Rebuilds expressions and indices, data inside indices included, visiting each shared part once.
class Rewriter {
 public:
  /// Replaces each axis of `from` with its partner in `to`.
  void bind(const Coords& from, const Coords& to);
  /// Is given each node before its operands are rewritten. A replacement is taken as it is.
  std::function<std::optional<Expr>(const Expr&)> before;
  /// Is given each node after its operands have been rewritten.
  std::function<Expr(const Expr&)> after;

  Expr operator()(const Expr& expr);
  Index operator()(const Index& index);
  Coords operator()(const Coords& coords);
  void apply(Store& store);
  /// Every expression and coordinate of the node, but not its axes.
  void apply(Node& node);

 private:
  std::vector<std::pair<int, Index>> bindings_;
  std::unordered_map<Fingerprint, Expr, Fingerprint::Hash> done_;
};

/// Binds several axes to the coordinates of one row-major position among them.
void bind_flat(Rewriter& rewriter, const Coords& axes, const Index& position);

Expr substitute(const Expr& expr, const Coords& from, const Coords& to);

/// Visits each distinct node once, operands first, and looks into data inside indices.
void for_each_node(const Expr& expr, FunctionRef<void(const Expr&)> visit);
void for_each_node(const Node& node, FunctionRef<void(const Expr&)> visit);
void for_each_node(const Store& store, FunctionRef<void(const Expr&)> visit);

bool has_result(const Expr& expr);

/// The ids of the axes that occur and are not bound by a reduction.
std::set<int> free_axes(const Expr& expr);
std::set<int> free_axes(const Index& index);
/// Whether `axis`, which may be the constant that stands for an extent of 1, is among `ids`.
bool contains(const std::set<int>& ids, const Index& axis);

/// Each once, in order of first use.
std::vector<TensorId> tensors_read(const Node& node);
std::vector<TensorId> tensors_read(const Expr& expr);
std::vector<TensorId> tensors_written(const Node& node);

/// What a scan or a sort reads at each of its points. Empty for other nodes.
Expr line_operand(const Node& node);

/// The three groups of a product's axes.
struct ProductAxes {
  Coords batch;
  Coords rows;
  Coords columns;
};
ProductAxes product_axes(const Node& node);

/// A map that defines all of one tensor, at the node's own axes.
bool is_definition(const Node& node);
Node make_definition(const Tensor& tensor, const Expr& value, std::vector<int> sources);
/// The value of a definition's tensor at `coords`.
Expr value_at(const Node& definition, const Coords& coords);

}  // namespace pumice::ir
