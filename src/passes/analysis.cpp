#include "passes/analysis.h"

#include <algorithm>

namespace pumice::passes {
namespace {

/// Expression nodes in one kernel, before it is repeated for each element of a tile.
constexpr int kLongestKernel = 320;

bool mentions_symbols(const ir::Index& index) {
  bool found = false;
  ir::for_each_atom(index, [&](const ir::Atom& atom) {
    found |= atom.kind == ir::Atom::Kind::Symbol || (atom.is_leaf() && !atom.left.is_constant());
  });
  return found;
}

bool mentions_symbols(const ir::Coords& coords) {
  return std::any_of(coords.begin(), coords.end(),
                     [](const ir::Index& index) { return mentions_symbols(index); });
}

bool is_static(const ir::Graph& graph, const ir::Node& node) {
  bool symbolic = mentions_symbols(node.axes) || std::holds_alternative<ir::Custom>(node.primitive);
  ir::for_each_node(node, [&](const ir::Expr& expr) { symbolic |= mentions_symbols(expr->indices); });
  for (const ir::Store& store : node.stores)
    symbolic |= mentions_symbols(store.coords) || mentions_symbols(graph[store.tensor].sizes);
  if (const auto* product = std::get_if<ir::Product>(&node.primitive))
    symbolic |= mentions_symbols(product->depth);
  if (const auto* attention = std::get_if<ir::Attention>(&node.primitive)) {
    symbolic |= mentions_symbols({attention->key_axis, attention->depth_axis});
  }
  return !symbolic;
}

}  // namespace

Usage::Usage(const ir::Graph& graph) : readers(graph), writers(graph) {
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    for (const ir::TensorId tensor : ir::tensors_read(graph.nodes[position]))
      readers[tensor].push_back(position);
    for (const ir::TensorId tensor : ir::tensors_written(graph.nodes[position]))
      writers[tensor].push_back(position);
  }
}

void Hazards::note(const ir::Node& node, std::size_t position) {
  const auto at = static_cast<std::ptrdiff_t>(position);
  for (const ir::TensorId tensor : ir::tensors_read(node))
    last_read_[tensor] = std::max(last_read_[tensor], at);
  for (const ir::TensorId tensor : ir::tensors_written(node))
    last_write_[tensor] = std::max(last_write_[tensor], at);
}

bool Hazards::commutes_since(const ir::Node& node, std::size_t position) const {
  const auto at = static_cast<std::ptrdiff_t>(position);
  const std::vector<ir::TensorId> reads = ir::tensors_read(node);
  const std::vector<ir::TensorId> writes = ir::tensors_written(node);
  return std::all_of(reads.begin(), reads.end(),
                     [&](ir::TensorId tensor) { return last_write_[tensor] <= at; }) &&
         std::all_of(writes.begin(), writes.end(), [&](ir::TensorId tensor) {
           return last_read_[tensor] <= at && (last_write_[tensor] <= at || graph_[tensor].in_parts);
         });
}

bool is_free(const ir::TensorInfo& tensor) {
  return tensor.role == ir::Role::Intermediate && !tensor.pinned && !tensor.destination;
}

bool is_constant(const ir::TensorInfo& tensor) {
  return tensor.role == ir::Role::Constant || tensor.role == ir::Role::Folded;
}

bool runs_at_load(const ir::Graph& graph, const ir::Node& node) {
  return !node.stores.empty() && graph[node.stores[0].tensor].role == ir::Role::Folded;
}

bool is_heavy(const ir::Node& node) {
  return std::holds_alternative<ir::Product>(node.primitive) ||
         std::holds_alternative<ir::Attention>(node.primitive);
}

bool is_inlinable(const ir::Graph& graph, const Usage& usage, std::size_t position) {
  const ir::Node& node = graph.nodes[position];
  if (!ir::is_definition(node)) return false;
  const ir::TensorId tensor = node.stores[0].tensor;
  if (!(is_free(graph[tensor]) || graph[tensor].role == ir::Role::Folded) ||
      usage.writers[tensor].size() != 1)
    return false;
  const std::vector<ir::TensorId> reads = ir::tensors_read(node);
  return std::all_of(reads.begin(), reads.end(), [&](ir::TensorId read) {
    return usage.writers[read].empty() || usage.writers[read].back() < position;
  });
}

bool is_fixed(const ir::Graph& graph, const ir::Expr& expr) {
  bool fixed = true;
  ir::for_each_node(expr, [&](const ir::Expr& part) {
    fixed &= !mentions_symbols(part->indices) && part->op != ir::Op::Result &&
             (part->op != ir::Op::Load || is_constant(graph[part->tensor()]));
  });
  return fixed;
}

PerTensor<bool> find_fixed_tensors(const ir::Graph& graph) {
  PerTensor<bool> fixed(graph);
  for (ir::TensorId id = 0; id < std::ssize(graph.tensors); ++id)
    fixed[id] = is_constant(graph[id]) || is_free(graph[id]);
  // A free tensor's writers all come before its readers.
  for (const ir::Node& node : graph.nodes) {
    const std::vector<ir::TensorId> reads = ir::tensors_read(node);
    const std::vector<ir::TensorId> writes = ir::tensors_written(node);
    const bool from_constants =
        std::all_of(reads.begin(), reads.end(), [&](ir::TensorId tensor) { return fixed[tensor]; });
    if (from_constants && writes.size() == 1 && is_static(graph, node)) continue;
    for (const ir::TensorId tensor : writes) fixed[tensor] = false;
  }
  return fixed;
}

std::int64_t element_count(const ir::Graph& graph, ir::TensorId tensor) {
  return graph.symbols.hint(ir::product(graph[tensor].sizes));
}

std::int64_t points_of(const ir::Graph& graph, const ir::Expr& expr) {
  std::set<int> uncounted = ir::free_axes(expr);
  std::int64_t points = 1;
  ir::for_each_node(expr, [&](const ir::Expr& part) {
    for (const ir::Index& index : part->indices) {
      ir::for_each_atom(index, [&](const ir::Atom& atom) {
        if (atom.kind == ir::Atom::Kind::Axis && uncounted.erase(atom.id) != 0) {
          points = ir::saturating_multiply(points, graph.symbols.hint(atom.left));
        }
      });
    }
  });
  return points;
}

std::vector<ir::Expr> loads_of(const ir::Node& node, ir::TensorId tensor) {
  std::vector<ir::Expr> loads;
  ir::for_each_node(node, [&](const ir::Expr& expr) {
    if (expr->op == ir::Op::Load && expr->tensor() == tensor) loads.push_back(expr);
  });
  return loads;
}

bool can_be_epilogue(const ir::Graph& graph, const ir::Node& node, bool may_update) {
  const auto* scatter = std::get_if<ir::Scatter>(&node.primitive);
  if (scatter == nullptr && !std::holds_alternative<ir::Map>(node.primitive)) return false;
  const bool ordered =
      scatter != nullptr && std::any_of(node.axes.end() - scatter->ordered_axes, node.axes.end(),
                                        [](const ir::Index& axis) { return !axis.is_constant(); });
  return !ordered && !node.stores.empty() && !runs_at_load(graph, node) &&
         (may_update || !updates_in_place(node)) &&
         std::ranges::none_of(node.stores, [](const ir::Store& store) { return store.value->has_reduce; });
}

bool updates_in_place(const ir::Node& node) {
  return std::ranges::any_of(node.stores,
                             [&](const ir::Store& store) { return !loads_of(node, store.tensor).empty(); });
}

bool fits_one_kernel(const ir::Graph& graph, const ir::Node& node, const Target& target,
                     int further_buffers) {
  int length = 0;
  ir::for_each_node(node, [&](const ir::Expr&) { ++length; });
  std::int64_t buffers = 1 + further_buffers;
  int images = 0;
  for (const auto& tensors : {ir::tensors_read(node), ir::tensors_written(node)}) {
    for (const ir::TensorId tensor : tensors) {
      const ir::TensorInfo& info = graph[tensor];
      const std::int64_t most =
          std::min(ir::product(info.sizes).range().high, 4 * element_count(graph, tensor));
      buffers += most * size_of(info.dtype) / kernels::piece_bytes(target.capabilities) + 1;
      images += info.layout && info.layout->storage != ir::Storage::Buffer ? 1 : 0;
    }
  }
  return length <= kLongestKernel && buffers <= target.capabilities.max_storage_buffers &&
         images <= target.capabilities.max_storage_images;
}

void inline_definition(ir::Node& node, const ir::Node& definition) {
  ir::Rewriter rewriter;
  rewriter.after = [&](const ir::Expr& expr) {
    const bool match = expr->op == ir::Op::Load && expr->tensor() == definition.stores[0].tensor;
    return match ? ir::value_at(definition, expr->indices) : expr;
  };
  rewriter.apply(node);
  add_sources(node, definition);
}

void redirect_loads(const ir::Graph& graph, ir::Node& node, ir::TensorId from, ir::TensorId to) {
  ir::Rewriter rewriter;
  rewriter.after = [&](const ir::Expr& expr) {
    return expr->op == ir::Op::Load && expr->tensor() == from ? graph.handle(to)(expr->indices) : expr;
  };
  rewriter.apply(node);
}

ir::Node make_copy(const ir::Graph& graph, ir::TensorId from, ir::TensorId to, std::vector<int> sources) {
  const ir::Tensor destination = graph.handle(to);
  return ir::make_definition(destination, graph.handle(from)(ir::axes_for(destination.sizes)),
                             std::move(sources));
}

void add_load_steps(ir::Graph& graph, std::vector<ir::Node> steps) {
  const auto last = std::find_if(graph.nodes.rbegin(), graph.nodes.rend(),
                                 [&](const ir::Node& node) { return runs_at_load(graph, node); });
  graph.nodes.insert(last.base(), std::make_move_iterator(steps.begin()),
                     std::make_move_iterator(steps.end()));
}

void add_sources(ir::Node& node, const ir::Node& absorbed) {
  // Enough to say where a kernel came from; a mask that every layer inlines would otherwise grow without end.
  constexpr std::size_t kMostSources = 64;
  node.sources.insert(node.sources.end(), absorbed.sources.begin(), absorbed.sources.end());
  std::sort(node.sources.begin(), node.sources.end());
  node.sources.erase(std::unique(node.sources.begin(), node.sources.end()), node.sources.end());
  if (node.sources.size() > kMostSources)
    node.sources.erase(node.sources.begin(), node.sources.end() - kMostSources);
}

void clear(ir::Node& node) { node = {}; }

void remove_dead_code(ir::Graph& graph) {
  PerTensor<bool> needed(graph);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    std::erase_if(node->stores, [&](const ir::Store& store) {
      const ir::TensorInfo& tensor = graph[store.tensor];
      return !needed[store.tensor] && (is_free(tensor) || tensor.role == ir::Role::Folded);
    });
    if (node->stores.empty() && !std::holds_alternative<ir::Custom>(node->primitive)) continue;
    for (const ir::TensorId tensor : ir::tensors_read(*node)) needed[tensor] = true;
  }
  std::erase_if(graph.nodes, [](const ir::Node& node) {
    return node.stores.empty() && !std::holds_alternative<ir::Custom>(node.primitive);
  });
}

}  // namespace pumice::passes
