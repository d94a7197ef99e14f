// Fusion of maps into the nodes that read them.
#include <algorithm>
#include <numeric>

#include "kernels/access_pattern.h"
#include "passes/analysis.h"

namespace pumice::passes {
namespace {

/// Past this many atoms or nodes, a chain of views is cheaper to copy once than to compute in every reader.
constexpr int kLongestView = 96;
/// A norm reads its input once for each statistic and once more.
constexpr std::int64_t kMostPassesOverRow = 4;
/// How many maps lie between a reduction and the end of a norm that an exporter has broken up.
constexpr int kLongestNormTail = 3;
/// An input this small costs one trip over the bus however often it is read.
constexpr std::int64_t kSmallInputBytes = 4096;
/// The scalar operations that one multiprocessor may repeat in order to save a dispatch.
constexpr double kWorkPerDispatch = 50000;
/// The cost of writing and reading one element, in scalar operations.
constexpr double kWorkPerElement = 16;
constexpr double kLoadWork = 4;
constexpr double kOperationsAsSlowAsDispatch = 300;

bool is_custom(const ir::Node& node) { return std::holds_alternative<ir::Custom>(node.primitive); }

std::int64_t input_bytes_read(const ir::Graph& graph, const ir::Node& node) {
  std::int64_t bytes = 0;
  for (const ir::TensorId tensor : ir::tensors_read(node)) {
    if (graph[tensor].role == ir::Role::Input)
      bytes += element_count(graph, tensor) * size_of(graph[tensor].dtype);
  }
  return bytes;
}

bool is_view(const ir::Graph& graph, const ir::Node& definition) {
  ir::Expr value = definition.stores[0].value;
  int length = 0;
  ir::for_each_node(value, [&](const ir::Expr& part) {
    length += part->op == ir::Op::Call || part->op == ir::Op::Exp ? kLongestView / 2 : 1;
    for (const ir::Index& index : part->indices) ir::for_each_atom(index, [&](const ir::Atom&) { ++length; });
  });
  if (length > kLongestView || value->has_reduce) return false;
  if (!value->has_load) return true;
  if (value->op == ir::Op::Negate) value = ir::Expr(value->arguments[0]);
  if (value->op == ir::Op::Cast && size_of(value->values) >= size_of(value->arguments[0]->values))
    value = value->arguments[0];
  return value->op == ir::Op::Load && graph[value->tensor()].role != ir::Role::Input &&
         std::none_of(value->indices.begin(), value->indices.end(), ir::has_data);
}

/// Whether keeping a constant's value would take more memory than what it is computed from, as dequantising
/// does.
bool expands(const ir::Graph& graph, const ir::Node& definition,
             const PerTensor<std::int64_t>& source_bytes) {
  const ir::TensorId tensor = definition.stores[0].tensor;
  constexpr std::int64_t kNegligibleBytes = 16384;
  return !definition.stores[0].value->has_reduce &&
         element_count(graph, tensor) * size_of(graph[tensor].dtype) >
             source_bytes[tensor] * 3 / 2 + kNegligibleBytes;
}

/// For each constant map, the bytes of the stored tensors that it comes from.
PerTensor<std::int64_t> find_source_bytes(const ir::Graph& graph) {
  PerTensor<std::int64_t> bytes(graph);
  for (ir::TensorId id = 0; id < std::ssize(graph.tensors); ++id)
    bytes[id] = element_count(graph, id) * size_of(graph[id].dtype);
  for (const ir::Node& node : graph.nodes) {
    if (!ir::is_definition(node)) continue;
    std::int64_t sum = 0;
    bool from_integers = false;
    for (const ir::TensorId read : ir::tensors_read(node)) {
      sum += bytes[read];
      from_integers |= !is_floating(graph[read].dtype) ||
                       bytes[read] < element_count(graph, read) * size_of(graph[read].dtype);
    }
    if (from_integers) bytes[node.stores[0].tensor] = std::min(bytes[node.stores[0].tensor], sum);
  }
  return bytes;
}

bool is_under_branch(const ir::Node& node, ir::TensorId tensor) {
  const auto reads = [&](const ir::Expr& expr) {
    const std::vector<ir::TensorId> tensors = ir::tensors_read(expr);
    return std::find(tensors.begin(), tensors.end(), tensor) != tensors.end();
  };
  bool found = false;
  ir::for_each_node(node, [&](const ir::Expr& expr) {
    found = found || (expr->op == ir::Op::Branch && (reads(expr->arguments[1]) || reads(expr->arguments[2])));
  });
  return found;
}

std::vector<ir::Expr> reductions_in(const ir::Node& node) {
  std::vector<ir::Expr> found;
  ir::for_each_node(node, [&](const ir::Expr& expr) {
    if (expr->op == ir::Op::Reduce) found.push_back(expr);
  });
  return found;
}

/// Whether all reductions of the fused node run over the same rows, with none computed more often than
/// before.
bool forms_rows(const ir::Graph& graph, const ir::Node& fused, const ir::Node& definition) {
  const std::vector<ir::Expr> reductions = reductions_in(fused);
  if (reductions.empty()) return true;
  const std::set<int> row = ir::free_axes(reductions[0]);
  if (!row.empty() && *row.rbegin() >= ir::Graph::kFirstFreshAxis) return false;
  std::int64_t longest = 0;
  std::set<Fingerprint> loops;
  for (const ir::Expr& reduce : reductions) {
    if (ir::free_axes(reduce) != row || !loops.insert(reduce->indices[0].fingerprint()).second) return false;
    longest = std::max(longest, kernels::count_points(graph, reduce->indices));
  }
  const std::int64_t rows = points_of(graph, reductions[0]);
  return rows <= points_of(graph, reductions_in(definition).back()) &&
         kernels::count_points(graph, fused.axes) <= rows * longest * kMostPassesOverRow;
}

class SingleUseInliner {
 public:
  SingleUseInliner(ir::Graph& graph, const Target& target)
      : graph_(graph),
        target_(target),
        usage_(graph),
        fixed_(find_fixed_tensors(graph)),
        source_bytes_(find_source_bytes(graph)),
        after_reduction_(graph, kLongestNormTail + 1),
        hosts_(graph.nodes.size()) {
    std::iota(hosts_.begin(), hosts_.end(), 0);
    for (const ir::Node& node : graph.nodes) {
      if (!ir::is_definition(node)) continue;
      int distance = node.stores[0].value->has_reduce ? 0 : kLongestNormTail + 1;
      for (const ir::TensorId read : ir::tensors_read(node))
        distance = std::min(distance, after_reduction_[read] + 1);
      after_reduction_[node.stores[0].tensor] = distance;
    }
  }

  /// From the end, so that the readers of a map have already been joined.
  void run() {
    for (std::size_t position = graph_.nodes.size(); position-- > 0;) {
      if (!is_inlinable(graph_, usage_, position)) continue;
      ir::Node& definition = graph_.nodes[position];
      std::set<std::size_t> readers;
      for (const std::size_t reader : usage_.readers[definition.stores[0].tensor])
        readers.insert(hosts_[reader]);
      if (readers.size() != 1) continue;
      ir::Node& reader = graph_.nodes[*readers.begin()];
      if (is_custom(reader) || !is_profitable(definition, reader)) continue;
      ir::Node fused = reader;
      inline_definition(fused, definition);
      if (!fits_one_kernel(graph_, fused, target_)) continue;
      if (definition.stores[0].value->has_reduce && !forms_rows(graph_, fused, definition)) continue;
      reader = std::move(fused);
      hosts_[position] = *readers.begin();
      clear(definition);
    }
  }

 private:
  bool is_profitable(const ir::Node& definition, const ir::Node& reader) const {
    const ir::TensorId tensor = definition.stores[0].tensor;
    if (fixed_[tensor] && !fixed_[reader.stores[0].tensor]) return expands(graph_, definition, source_bytes_);
    if (is_heavy(reader)) return false;
    const std::vector<ir::Expr> loads = loads_of(reader, tensor);
    if (definition.stores[0].value->has_reduce) {
      return std::holds_alternative<ir::Map>(reader.primitive) && !is_under_branch(reader, tensor) &&
             std::none_of(loads.begin(), loads.end(), [](const ir::Expr& load) {
               return std::any_of(load->indices.begin(), load->indices.end(), ir::has_data);
             });
    }
    const std::int64_t count = element_count(graph_, tensor);
    std::int64_t evaluations = 0;
    for (const ir::Expr& load : loads) evaluations = ir::saturating_add(evaluations, points_of(graph_, load));
    const bool broadcast = kernels::count_points(graph_, reader.axes) > evaluations;
    const std::int64_t input_bytes = input_bytes_read(graph_, definition);
    if (input_bytes > 0 && input_bytes <= kSmallInputBytes) return true;
    if (input_bytes == 0 && after_reduction_[tensor] <= kLongestNormTail &&
        evaluations <= kMostPassesOverRow * count) {
      return !narrows(definition);
    }
    return !broadcast && evaluations <= count && !narrows(definition);
  }

  /// A map that quantises should join its producer, so that the narrow tensor is the one in memory.
  bool narrows(const ir::Node& definition) const {
    const ir::Expr load = kernels::main_load(graph_, definition.stores[0].value);
    const DType dtype = graph_[definition.stores[0].tensor].dtype;
    return !load.empty() && (dtype == DType::Int8 || dtype == DType::UInt8) &&
           size_of(graph_[load->tensor()].dtype) > 1;
  }

  ir::Graph& graph_;
  const Target& target_;
  const Usage usage_;
  const PerTensor<bool> fixed_;
  const PerTensor<std::int64_t> source_bytes_;
  PerTensor<int> after_reduction_;
  /// The node that each has become part of.
  std::vector<std::size_t> hosts_;
};

double work_of(const ir::Expr& value) {
  double work = 0;
  ir::for_each_node(value, [&](const ir::Expr& part) {
    switch (part->op) {
      case ir::Op::Constant: break;
      case ir::Op::Load: work += kLoadWork; break;
      case ir::Op::Call:
      case ir::Op::Exp:
      case ir::Op::Divide: work += 10; break;
      default: work += 1;
    }
  });
  return work;
}

/// How often a kernel loads a tensor. Operands are loaded again for each tile that they take part in.
double count_evaluations(const ir::Graph& graph, const ir::Node& reader, ir::TensorId tensor) {
  constexpr double kTypicalTile = 32;
  const auto points = [&](const ir::Coords& axes) {
    return static_cast<double>(kernels::count_points(graph, axes));
  };
  const auto tiles = [&](const ir::Coords& axes) { return std::max(1.0, points(axes) / kTypicalTile); };
  double evaluations = 0;
  const auto add = [&](const ir::Expr& expr, double times, bool reduced = false) {
    ir::for_each_node(expr, [&](const ir::Expr& load) {
      if (load->op != ir::Op::Load || load->tensor() != tensor) return;
      evaluations += reduced ? std::max(times, static_cast<double>(points_of(graph, load))) : times;
    });
  };
  for (const ir::Store& store : reader.stores) {
    add(store.value, points(reader.axes), true);
    add(store.condition, points(reader.axes));
    for (const ir::Index& coordinate : store.coords) add(ir::Expr(coordinate), points(reader.axes));
  }
  add(ir::line_operand(reader), points(reader.axes));
  if (const auto* product = std::get_if<ir::Product>(&reader.primitive)) {
    const auto [batch, rows, columns] = ir::product_axes(reader);
    add(product->a, points(batch) * points(product->depth) * points(rows) * tiles(columns));
    for (const ir::Expr& b : product->b)
      add(b, points(batch) * points(product->depth) * points(columns) * tiles(rows));
  } else if (const auto* attention = std::get_if<ir::Attention>(&reader.primitive)) {
    const ir::Coords rows = ir::slice(reader.axes, 0, reader.axes.size() - 1);
    add(attention->query, points(rows) * points({attention->depth_axis}));
    add(attention->key, tiles(rows) * 2 * points({attention->key_axis, attention->depth_axis}));
    add(attention->value, tiles(rows) * 2 * points({attention->key_axis, reader.axes.back()}));
    add(attention->score, points(rows) * points({attention->key_axis}));
  }
  return evaluations;
}

}  // namespace

void stage_inputs(ir::Graph& graph) {
  const Usage usage(graph);
  std::vector<ir::Node> copies;
  for (ir::TensorId input = 0, count = static_cast<int>(graph.tensors.size()); input < count; ++input) {
    if (graph[input].role != ir::Role::Input || usage.readers[input].empty()) continue;
    const ir::TensorId staged = graph.add_intermediate(graph[input].sizes, graph[input].dtype).id;
    for (const std::size_t reader : usage.readers[input])
      redirect_loads(graph, graph.nodes[reader], input, staged);
    // An integer that the host has read already needs no copy, and simplifies as an index.
    const std::optional<ir::Index> known = graph[input].known_value;
    const ir::Tensor copy = graph.handle(staged);
    copies.push_back(known ? ir::make_definition(copy, ir::cast(ir::Expr(*known), copy.dtype), {})
                           : make_copy(graph, input, staged));
  }
  graph.nodes.insert(graph.nodes.begin(), copies.begin(), copies.end());
}

void inline_views(ir::Graph& graph) {
  const Usage usage(graph);
  PerTensor<const ir::Node*> views(graph);
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    ir::Node& node = graph.nodes[position];
    ir::Rewriter rewriter;
    rewriter.after = [&](const ir::Expr& expr) {
      const ir::Node* view = expr->op == ir::Op::Load ? views[expr->tensor()] : nullptr;
      return view != nullptr ? ir::value_at(*view, expr->indices) : expr;
    };
    rewriter.apply(node);
    if (is_inlinable(graph, usage, position) && is_view(graph, node)) views[node.stores[0].tensor] = &node;
  }
  remove_dead_code(graph);
}

void inline_single_uses(ir::Graph& graph, const Target& target) {
  SingleUseInliner(graph, target).run();
  remove_dead_code(graph);
}

void inline_load_steps(ir::Graph& graph, const Target& target) {
  const Usage usage(graph);
  for (std::size_t position = 0; position < graph.nodes.size() && runs_at_load(graph, graph.nodes[position]);
       ++position) {
    const ir::Node& definition = graph.nodes[position];
    const std::vector<std::size_t>& readers = usage.readers[definition.stores[0].tensor];
    if (readers.size() != 1 || !is_inlinable(graph, usage, position) ||
        definition.stores[0].value->has_reduce)
      continue;
    ir::Node fused = graph.nodes[readers[0]];
    if (!runs_at_load(graph, fused) || !ir::is_definition(fused) || fused.stores[0].value->has_reduce)
      continue;
    inline_definition(fused, definition);
    if (fits_one_kernel(graph, fused, target)) graph.nodes[readers[0]] = std::move(fused);
  }
  remove_dead_code(graph);
}

void inline_cheap_maps(ir::Graph& graph, const Target& target) {
  Usage usage(graph);
  const PerTensor<std::int64_t> source_bytes = find_source_bytes(graph);
  for (std::size_t position = graph.nodes.size(); position-- > 0;) {
    if (!is_inlinable(graph, usage, position)) continue;
    ir::Node& definition = graph.nodes[position];
    const ir::Store& store = definition.stores[0];
    if (store.value->has_reduce || input_bytes_read(graph, definition) > 0) continue;
    const std::set<std::size_t> readers(usage.readers[store.tensor].begin(),
                                        usage.readers[store.tensor].end());

    double evaluations = 0;
    for (const std::size_t reader : readers)
      evaluations += count_evaluations(graph, graph.nodes[reader], store.tensor);
    const auto count = static_cast<double>(element_count(graph, store.tensor));
    const double repeated = (evaluations - count) * (work_of(store.value) - kLoadWork);
    // However little work there is, each further reader's code gets longer, and so does its latency.
    const double delay =
        static_cast<double>(readers.size() - 1) * work_of(store.value) / kOperationsAsSlowAsDispatch;
    const bool cheap = repeated <= (1 - delay) * kWorkPerDispatch * target.capabilities.compute_units +
                                       kWorkPerElement * count;
    if (runs_at_load(graph, definition) ? !expands(graph, definition, source_bytes) : !cheap) continue;

    std::vector<ir::Node> fused;
    for (const std::size_t reader : readers) {
      if (is_custom(graph.nodes[reader])) break;
      if (graph.nodes[reader].stores.empty()) {
        fused.emplace_back();
        continue;
      }
      ir::Node node = graph.nodes[reader];
      inline_definition(node, definition);
      if (!fits_one_kernel(graph, node, target)) break;
      fused.push_back(std::move(node));
    }
    if (fused.size() != readers.size()) continue;
    auto next = fused.begin();
    for (const std::size_t reader : readers) graph.nodes[reader] = std::move(*next++);
    for (const ir::TensorId read : ir::tensors_read(definition)) {
      usage.readers[read].insert(usage.readers[read].end(), readers.begin(), readers.end());
    }
    clear(definition);
  }
  remove_dead_code(graph);
}

}  // namespace pumice::passes
