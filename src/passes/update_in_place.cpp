#include <algorithm>

#include "passes/analysis.h"

namespace pumice::passes {
namespace {

/// The tensor of which a node makes an exact copy.
std::optional<ir::TensorId> copied_tensor(const ir::Graph& graph, const ir::Node& node) {
  if (!ir::is_definition(node)) return std::nullopt;
  const ir::Store& store = node.stores[0];
  if (store.value->op != ir::Op::Load || !ir::identical(store.value->indices, node.axes)) return std::nullopt;
  const ir::TensorInfo& source = graph[store.value->tensor()];
  const bool alike =
      source.dtype == graph[store.tensor].dtype && ir::identical(source.sizes, graph[store.tensor].sizes);
  return alike ? std::optional(store.value->tensor()) : std::nullopt;
}

class InPlaceUpdater {
 public:
  explicit InPlaceUpdater(ir::Graph& graph) : graph_(graph), usage_(graph) {}

  /// A scatter may write the tensor that it copies, if nothing reads that afterwards.
  void reuse_scatter_bases() {
    for (std::size_t position = 0; position < graph_.nodes.size(); ++position) {
      const std::optional<ir::TensorId> base = copied_tensor(graph_, graph_.nodes[position]);
      if (!base) continue;
      const ir::TensorId copy = graph_.nodes[position].stores[0].tensor;
      if (usage_.writers[copy].size() == 1 || !is_free(graph_[copy]) || !is_free(graph_[*base]) ||
          fixed_[*base])
        continue;
      if (last_read(*base) > position) continue;
      graph_[*base].in_parts = false;
      drop(position);
      rename(copy, *base);
    }
  }

  /// A value may be computed straight into its resident tensor, if nothing reads the old contents afterwards.
  void write_residents_directly() {
    for (std::size_t position = 0; position < graph_.nodes.size(); ++position) {
      if (!ir::is_definition(graph_.nodes[position])) continue;
      const ir::TensorId pending = graph_.nodes[position].stores[0].tensor;
      const std::optional<ir::TensorId> resident = graph_[pending].destination;
      if (!resident || !usage_.writers[*resident].empty() ||
          graph_[*resident].layout->storage != ir::Storage::Buffer)
        continue;
      const std::optional<ir::TensorId> value = copied_tensor(graph_, graph_.nodes[position]);
      if (value && is_free(graph_[*value]) && !fixed_[*value] && try_direct(*value, *resident)) {
        drop(position);
        graph_[pending].destination.reset();
      } else if (try_direct(pending, *resident)) {
        graph_[pending].destination.reset();
      }
    }
  }

 private:
  std::size_t last_read(ir::TensorId tensor) const {
    const std::vector<std::size_t>& readers = usage_.readers[tensor];
    return readers.empty() ? 0 : *std::max_element(readers.begin(), readers.end());
  }

  bool try_direct(ir::TensorId value, ir::TensorId resident) {
    if (usage_.writers[value].empty()) return false;
    const std::size_t first = *std::min_element(usage_.writers[value].begin(), usage_.writers[value].end());
    const ir::Node& writer = graph_.nodes[first];
    const std::vector<ir::Expr> loads = loads_of(writer, resident);
    const bool elementwise = ir::is_definition(writer) && !writer.stores[0].value->has_reduce &&
                             loads.size() == 1 && ir::identical(loads[0]->indices, writer.axes);
    if (last_read(resident) > first || (!loads.empty() && !elementwise)) return false;
    if (copied_tensor(graph_, writer) == resident) drop(first);
    rename(value, resident);
    return true;
  }

  void drop(std::size_t position) {
    for (const ir::TensorId read : ir::tensors_read(graph_.nodes[position]))
      std::erase(usage_.readers[read], position);
    std::erase(usage_.writers[graph_.nodes[position].stores[0].tensor], position);
    clear(graph_.nodes[position]);
  }

  void rename(ir::TensorId from, ir::TensorId to) {
    for (const std::size_t reader : std::exchange(usage_.readers[from], {})) {
      redirect_loads(graph_, graph_.nodes[reader], from, to);
      usage_.readers[to].push_back(reader);
    }
    for (const std::size_t writer : std::exchange(usage_.writers[from], {})) {
      for (ir::Store& store : graph_.nodes[writer].stores)
        store.tensor = store.tensor == from ? to : store.tensor;
      usage_.writers[to].push_back(writer);
    }
  }

  ir::Graph& graph_;
  Usage usage_;
  const PerTensor<bool> fixed_ = find_fixed_tensors(graph_);
};

}  // namespace

void update_in_place(ir::Graph& graph, bool optimise) {
  if (optimise) {
    InPlaceUpdater updater(graph);
    updater.reuse_scatter_bases();
    updater.write_residents_directly();
  }
  for (ir::TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    const std::optional<ir::TensorId> resident = std::exchange(graph[id].destination, std::nullopt);
    if (resident) graph.nodes.push_back(make_copy(graph, id, *resident));
  }
  remove_dead_code(graph);
}

}  // namespace pumice::passes
