#include "kernels/access_pattern.h"

#include <algorithm>

#include "ir/rewrite.h"

namespace pumice::kernels {
namespace {

/// Below this length one invocation does a reduction faster than a team.
constexpr std::int64_t kLeastSharedLength = 16;
/// Windows overlap, so that they are best computed by the tile of outputs that shares their loads.
constexpr std::int64_t kLargestWindow = 1024;
/// With few outputs the time is the chain of one invocation's loads, so then a wide window is shared too.
constexpr std::int64_t kFewOutputs = 160000;
constexpr std::int64_t kLargestWindowOfFew = 32;

/// Reductions that every invocation of a row evaluates: not those under a branch or inside another's loop.
class ReductionCollector {
 public:
  void visit(const ir::Coords& indices) {
    for (const ir::Index& index : indices) {
      ir::for_each_atom(index, [&](const ir::Atom& atom) {
        if (atom.kind == ir::Atom::Kind::Data) visit(atom.value);
      });
    }
  }

  void visit(const ir::Expr& expr) {
    if (expr.empty() || !expr->has_reduce || !seen_.insert(expr->fingerprint).second) return;
    visit(expr->indices);
    for (const ir::Expr& argument : expr->arguments) {
      visit(argument);
      if (expr->op == ir::Op::Branch) break;
    }
    if (expr->op != ir::Op::Reduce) return;
    const std::set<int> axes = ir::free_axes(expr);
    if (axes.empty() || *axes.rbegin() < ir::Graph::kFirstFreshAxis) found.push_back(expr);
  }

  std::vector<ir::Expr> found;

 private:
  std::set<Fingerprint> seen_;
};

/// Whether the coordinate moves by less from one output to the next than over a window along `tap`.
bool slides_along(const ir::Index& coordinate, const ir::Index& tap) {
  const ir::Index span = ir::extent_of(tap) - 1;
  std::int64_t stride = INT64_MAX;
  std::int64_t reach = 0;
  for (const ir::Term& term : coordinate.terms()) {
    const std::set<int> axes = ir::free_axes(ir::to_index(term));
    if (ir::contains(axes, tap)) {
      reach = ir::saturating_multiply(std::abs(term.coefficient), span.range().high);
    } else if (!axes.empty()) {
      stride = std::min(stride, std::abs(term.coefficient));
    }
  }
  return stride <= reach;
}

}  // namespace

std::int64_t stride_along(const ir::Graph& graph, ir::TensorId tensor, const ir::Coords& coords,
                          const ir::Index& axis, std::int64_t step) {
  if (axis.is_constant()) return 0;
  const ir::TensorInfo& info = graph[tensor];
  ir::Sizes sizes;
  for (const ir::Index& size : info.sizes) sizes.emplace_back(graph.symbols.hint(size));
  const auto address_at = [&](std::int64_t value) {
    ir::Coords place;
    for (const ir::Index& coordinate : coords) {
      const ir::Index fixed =
          ir::substitute(coordinate, [&](const ir::Atom& atom) -> std::optional<ir::Index> {
            if (atom.kind == ir::Atom::Kind::Symbol) return std::nullopt;
            return atom.kind == ir::Atom::Kind::Axis && atom.id == ir::as_atom(axis)->id ? value : 0;
          });
      place.emplace_back(graph.symbols.hint(fixed));
    }
    return info.layout.value_or(ir::Layout::contiguous(static_cast<int>(sizes.size())))
        .address(place, sizes)
        .constant_term();
  };
  return std::abs(address_at(step) - address_at(0));
}

ir::Expr main_load(const ir::Graph& graph, const ir::Expr& expr) {
  ir::Expr best;
  std::int64_t most = 0;
  ir::for_each_node(expr, [&](const ir::Expr& load) {
    if (load->op != ir::Op::Load) return;
    const std::int64_t count = graph.symbols.hint(ir::product(graph[load->tensor()].sizes));
    if (count > most) best = load;
    most = std::max(most, count);
  });
  return best;
}

ir::Coords in_memory_order(const ir::Graph& graph, ir::TensorId tensor, const ir::Coords& coords,
                           ir::Coords axes) {
  std::erase_if(axes, [](const ir::Index& axis) { return axis.is_constant(); });
  std::vector<std::pair<std::int64_t, ir::Index>> ranked;
  for (const ir::Index& axis : axes) {
    const std::int64_t stride = stride_along(graph, tensor, coords, axis);
    ranked.emplace_back(stride == 0 ? INT64_MAX : stride, axis);
  }
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& left, const auto& right) { return left.first > right.first; });
  std::transform(ranked.begin(), ranked.end(), axes.begin(), [](const auto& entry) { return entry.second; });
  return axes;
}

std::int64_t count_points(const ir::Graph& graph, const ir::Coords& axes) {
  return graph.symbols.hint(ir::length_of(axes));
}

std::int64_t typical_count(const ir::Graph& graph, const ir::Coords& axes) {
  // A bound far above the hint says little about the sizes to come.
  constexpr std::int64_t kMostAssumed = 128;
  return std::max(count_points(graph, axes), std::min(ir::length_of(axes).range().high / 4, kMostAssumed));
}

bool is_window(const ir::Expr& reduce) {
  bool found = false;
  ir::for_each_node(reduce, [&](const ir::Expr& load) {
    if (load->op != ir::Op::Load) return;
    for (const ir::Index& coordinate : load->indices) {
      const std::set<int> axes = ir::free_axes(coordinate);
      found |= axes.size() > 1 && *axes.begin() < ir::Graph::kFirstFreshAxis &&
               *axes.rbegin() >= ir::Graph::kFirstFreshAxis &&
               (reduce->indices.size() > 1 || slides_along(coordinate, reduce->indices[0]));
    }
  });
  return found;
}

std::vector<ir::Expr> shared_reductions(const ir::Graph& graph, const ir::Node& node) {
  if (!std::holds_alternative<ir::Map>(node.primitive)) return {};
  ReductionCollector collector;
  for (const ir::Store& store : node.stores) {
    if (!store.condition.empty()) continue;
    collector.visit(store.coords);
    collector.visit(store.value);
  }
  std::vector<ir::Expr> found = std::move(collector.found);
  const auto has_axes = std::count_if(node.axes.begin(), node.axes.end(),
                                      [](const ir::Index& axis) { return !axis.is_constant(); });
  const auto worth_sharing = [&](const ir::Expr& reduce) {
    const ir::Index length = ir::length_of(reduce->indices);
    if (static_cast<std::ptrdiff_t>(ir::free_axes(reduce).size()) < has_axes) return true;
    if (!is_window(reduce)) return length.range().high > kLeastSharedLength;
    return length.range().high >
           (count_points(graph, node.axes) <= kFewOutputs ? kLargestWindowOfFew : kLargestWindow);
  };
  // The longest decides what a row is. Those that depend on other axes stay loops within an invocation.
  ir::Expr longest;
  for (const ir::Expr& reduce : found) {
    if (!worth_sharing(reduce)) continue;
    if (longest.empty() || count_points(graph, reduce->indices) >= count_points(graph, longest->indices))
      longest = reduce;
  }
  if (longest.empty()) return {};
  const std::set<int> row = ir::free_axes(longest);
  std::erase_if(found, [&](const ir::Expr& reduce) {
    const std::set<int> axes = ir::free_axes(reduce);
    return !std::includes(row.begin(), row.end(), axes.begin(), axes.end());
  });
  return found;
}

}  // namespace pumice::kernels
