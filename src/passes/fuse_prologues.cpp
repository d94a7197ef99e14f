#include <algorithm>

#include "kernels/access_pattern.h"
#include "passes/analysis.h"

namespace pumice::passes {
namespace {

/// What every workgroup can read again in much less than the time of a dispatch.
constexpr std::int64_t kMostRepeatedBytes = 48 << 10;
/// A product's workgroup is sized for what it multiplies, so it is slow to pool many more values than that.
constexpr std::int64_t kMostPooledValues = 8192;
/// The product's own partial sums need the rest of the shared memory.
constexpr int kShareOfSharedMemory = 4;
/// With more rows the product's tiles differ in the rows that they need.
constexpr std::int64_t kMostRows = 4;

std::int64_t bytes_read(const ir::Graph& graph, const ir::Node& node) {
  std::int64_t bytes = 0;
  ir::for_each_node(node, [&](const ir::Expr& load) {
    if (load->op != ir::Op::Load) return;
    const ir::TensorInfo& tensor = graph[load->tensor()];
    // Reading the host's memory again is never cheap.
    bytes +=
        tensor.role == ir::Role::Input ? kMostRepeatedBytes : points_of(graph, load) * size_of(tensor.dtype);
  });
  return bytes;
}

bool pools_many_values(const ir::Graph& graph, const ir::Node& node) {
  const ir::Expr load = kernels::main_load(graph, node.stores[0].value);
  return !load.empty() &&
         points_of(graph, load) > std::max(kMostPooledValues, kernels::count_points(graph, node.axes));
}

}  // namespace

void fuse_prologues(ir::Graph& graph, const Target& target) {
  const Usage usage(graph);
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    ir::Node& norm = graph.nodes[position];
    if (!is_inlinable(graph, usage, position) || runs_at_load(graph, norm)) continue;
    const ir::TensorId result = norm.stores[0].tensor;
    ir::TensorInfo& tensor = graph[result];
    if (usage.readers[result].size() != 1 || tensor.layout->storage != ir::Storage::Buffer ||
        size_of(tensor.dtype) > 4)
      continue;
    ir::Node& reader = graph.nodes[usage.readers[result][0]];
    if (!std::holds_alternative<ir::Product>(reader.primitive) || !reader.prologue.empty()) continue;
    const ir::ProductAxes axes = ir::product_axes(reader);
    if (ir::length_of(ir::joined({axes.batch, axes.rows})).range().high > kMostRows ||
        bytes_read(graph, norm) > kMostRepeatedBytes ||
        kernels::buffer_bytes(tensor) > target.capabilities.max_shared_bytes / kShareOfSharedMemory ||
        kernels::shared_reductions(graph, norm).empty() || pools_many_values(graph, norm)) {
      continue;
    }
    reader.prologue = {norm};
    if (!fits_one_kernel(graph, reader, target)) {
      reader.prologue.clear();
      continue;
    }
    tensor.role = ir::Role::Local;
    add_sources(reader, norm);
    clear(norm);
  }
  remove_dead_code(graph);
}

}  // namespace pumice::passes
