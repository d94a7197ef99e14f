// Fusion of maps into the nodes that produce their inputs.
#include <algorithm>

#include "kernels/access_pattern.h"
#include "passes/analysis.h"
#include "passes/axis_algebra.h"

namespace pumice::passes {
namespace {

constexpr std::size_t kMostStores = 8;
/// Up to this size it does not matter in which order an output crosses the bus.
constexpr std::int64_t kSmallOutputBytes = 16384;
constexpr std::int64_t kLeastOutputRun = 16;

const ir::Store* store_to(const ir::Node& node, ir::TensorId tensor) {
  const auto found = std::find_if(node.stores.begin(), node.stores.end(),
                                  [&](const ir::Store& store) { return store.tensor == tensor; });
  return found == node.stores.end() ? nullptr : &*found;
}

bool touches(const ir::Node& node, ir::TensorId tensor) { return !loads_of(node, tensor).empty(); }

class EpilogueFuser {
 public:
  EpilogueFuser(ir::Graph& graph, const Target& target)
      : graph_(graph), target_(target), usage_(graph), hazards_(graph), producers_(graph), depths_(graph) {}

  void run() {
    for (std::size_t position = 0; position < graph_.nodes.size(); ++position) {
      const std::size_t host =
          can_be_epilogue(graph_, graph_.nodes[position], /*may_update=*/true) ? fuse(position) : position;
      const ir::Node& node = graph_.nodes[host];
      hazards_.note(node, host);
      int depth = 0;
      for (const ir::TensorId read : ir::tensors_read(node)) depth = std::max(depth, depths_[read]);
      for (const ir::TensorId written : ir::tensors_written(node)) {
        producers_[written] = host;
        depths_[written] = runs_at_load(graph_, node) ? 0 : depth + 1;
      }
    }
  }

 private:
  /// Returns the position of the node that now holds the map.
  std::size_t fuse(std::size_t position) {
    ir::Node& map = graph_.nodes[position];
    // The input that is ready last goes first, so that fusing makes no kernel wait longer.
    std::vector<ir::TensorId> inputs = ir::tensors_read(map);
    std::stable_sort(inputs.begin(), inputs.end(),
                     [&](ir::TensorId left, ir::TensorId right) { return depths_[left] > depths_[right]; });
    for (const ir::TensorId input : inputs) {
      if (depths_[input] == 0 || depths_[input] < depths_[inputs[0]]) break;
      const std::size_t source = producers_[input];
      std::optional<ir::Node> fused = joined(graph_.nodes[source], map, input, position);
      if (!fused) continue;
      const bool rises = hazards_.commutes_since(map, source);
      if (!rises && !hazards_.commutes_since(graph_.nodes[source], source)) continue;
      clear(graph_.nodes[rises ? position : source]);
      graph_.nodes[rises ? source : position] = std::move(*fused);
      return rises ? source : position;
    }
    return position;
  }

  std::optional<ir::Node> joined(const ir::Node& producer, const ir::Node& map, ir::TensorId input,
                                 std::size_t position) {
    const ir::Store* source = store_to(producer, input);
    const std::vector<ir::Expr> loads = loads_of(map, input);
    if (source == nullptr || !is_whole(producer, input) || loads.size() != 1 ||
        std::holds_alternative<ir::Scatter>(producer.primitive)) {
      return std::nullopt;
    }
    // Other kernels would lose their vectors for little gain. A scan's update is a scatter that accumulates.
    if (updates_in_place(map) && !std::holds_alternative<ir::Scan>(producer.primitive)) return std::nullopt;
    const std::optional<ir::Coords> point =
        invert(graph_, map.axes, loads[0]->indices, graph_[input].sizes, source->coords);
    if (!point) return std::nullopt;

    bool aligned = true;
    ir::Rewriter in_producer;
    in_producer.bind(map.axes, *point);
    in_producer.before = [&](const ir::Expr& expr) -> std::optional<ir::Expr> {
      const ir::Store* other = expr->op == ir::Op::Load ? store_to(producer, expr->tensor()) : nullptr;
      if (other == nullptr) return std::nullopt;
      const bool beside =
          ir::identical(expr->indices, loads[0]->indices) && ir::identical(other->coords, source->coords);
      aligned &= is_whole(producer, other->tensor) && ir::identical(other->condition, source->condition) &&
                 (beside || ir::identical(in_producer(expr->indices), other->coords));
      return other->value;
    };
    ir::Node fused = producer;
    std::erase_if(fused.stores, [&](const ir::Store& old) {
      return is_free(graph_[old.tensor]) && usage_.readers[old.tensor] == std::vector{position};
    });
    for (ir::Store store : map.stores) {
      if (touches(producer, store.tensor) ||
          (store_to(producer, store.tensor) != nullptr && !graph_[store.tensor].in_parts))
        return std::nullopt;
      in_producer.apply(store);
      if (!source->condition.empty()) {
        store.condition = store.condition.empty() ? source->condition
                                                  : ir::branch(source->condition, store.condition, false);
      }
      if (!aligned || !is_well_placed(producer, store)) return std::nullopt;
      fused.stores.push_back(std::move(store));
    }
    add_sources(fused, map);
    if (fused.stores.size() > kMostStores || !fits_one_kernel(graph_, fused, target_)) return std::nullopt;
    return fused;
  }

  /// Whether one store of the producer writes all of the tensor, each element once.
  bool is_whole(const ir::Node& producer, ir::TensorId tensor) const {
    return usage_.writers[tensor].size() == 1 && graph_[tensor].role == ir::Role::Intermediate &&
           std::ranges::count(producer.stores, tensor, &ir::Store::tensor) == 1;
  }

  /// Whether the producer's kernel would write the store in a good order, and compute its value once.
  bool is_well_placed(const ir::Node& producer, const ir::Store& store) const {
    const ir::TensorInfo& tensor = graph_[store.tensor];
    bool reduces = false;
    ir::for_each_node(store, [&](const ir::Expr& expr) { reduces |= expr->has_reduce; });
    if (!store.condition.empty() && reduces) return false;
    if (tensor.role != ir::Role::Output ||
        element_count(graph_, store.tensor) * size_of(tensor.dtype) <= kSmallOutputBytes)
      return true;
    if (!is_heavy(producer))
      return !store.value->has_reduce || !kernels::shared_reductions(graph_, producer).empty();
    const std::int64_t run =
        std::min(kLeastOutputRun, kernels::count_points(graph_, {producer.axes.back()})) - 1;
    return kernels::stride_along(graph_, store.tensor, store.coords, producer.axes.back(), run) == run;
  }

  ir::Graph& graph_;
  const Target& target_;
  const Usage usage_;
  Hazards hazards_;
  PerTensor<std::size_t> producers_;
  /// The number of dispatches that must run one after another before a tensor is ready.
  PerTensor<int> depths_;
};

/// One part of a concatenation: the range of the axis that it fills, and its value.
struct Part {
  ir::Index start;
  ir::Index end;
  ir::Expr value;
};

/// The axis along which a definition is a chain of branches, with the parts in order.
std::optional<std::pair<std::size_t, std::vector<Part>>> as_concatenation(const ir::Node& definition) {
  for (std::size_t axis = 0; axis < definition.axes.size(); ++axis) {
    std::vector<Part> parts;
    ir::Index start = 0;
    ir::Expr rest = definition.stores[0].value;
    while (rest->op == ir::Op::Branch && rest->arguments[0]->op == ir::Op::Test) {
      const ir::Condition test = rest->arguments[0]->condition();
      const ir::Index end = test.value + definition.axes[axis] + 1;
      if (test.kind != ir::Condition::Kind::NonNegative || end.varies() || (end > start).decided() != true)
        break;
      parts.push_back({std::exchange(start, end), end, rest->arguments[1]});
      rest = rest->arguments[2];
    }
    const ir::Index end = ir::extent_of(definition.axes[axis]);
    if (parts.empty() || (end > start).decided() != true) continue;
    parts.push_back({start, end, rest});
    return std::pair(axis, std::move(parts));
  }
  return std::nullopt;
}

}  // namespace

void fuse_epilogues(ir::Graph& graph, const Target& target) {
  EpilogueFuser(graph, target).run();
  remove_dead_code(graph);
}

void split_concatenations(ir::Graph& graph) {
  const Usage usage(graph);
  const PerTensor<bool> fixed = find_fixed_tensors(graph);
  std::vector<ir::Node> nodes;
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    const ir::Node& node = graph.nodes[position];
    const bool eligible = is_inlinable(graph, usage, position) && !fixed[node.stores[0].tensor];
    const auto concatenation = eligible ? as_concatenation(node) : std::nullopt;
    std::vector<ir::Node> pieces;
    std::set<ir::TensorId> sources;
    for (const Part& part : concatenation ? concatenation->second : std::vector<Part>()) {
      ir::Sizes sizes = ir::extents_of(node.axes);
      sizes[concatenation->first] = part.end - part.start;
      const ir::Coords axes = ir::axes_for(sizes);
      ir::Coords place = axes;
      place[concatenation->first] = place[concatenation->first] + part.start;
      const ir::Expr value = ir::substitute(part.value, node.axes, place);
      // Only a copy of a whole result, used once, is worth becoming an epilogue.
      if (value->op != ir::Op::Load || !is_free(graph[value->tensor()]) || fixed[value->tensor()] ||
          !sources.insert(value->tensor()).second ||
          !ir::identical(ir::product(graph[value->tensor()].sizes), ir::product(sizes))) {
        break;
      }
      pieces.push_back({axes, ir::Map{}, {{node.stores[0].tensor, place, value, {}}}, node.sources});
    }
    if (concatenation && pieces.size() == concatenation->second.size()) {
      graph[node.stores[0].tensor].in_parts = true;
      nodes.insert(nodes.end(), pieces.begin(), pieces.end());
    } else {
      nodes.push_back(node);
    }
  }
  graph.nodes = std::move(nodes);
}

}  // namespace pumice::passes
