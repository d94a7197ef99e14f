// Float16 storage for a float32 model. Arithmetic stays in float32.
#include <algorithm>
#include <cmath>

#include "passes/analysis.h"

namespace pumice::passes {
namespace {

/// Smaller constants, such as biases and the weights of norms, gain nothing from being narrow.
constexpr std::int64_t kLeastNarrowedConstant = 1 << 17;
constexpr double kLargestFloat16 = 65504;

struct Bounded {
  bool below = false;
  bool above = false;
};

/// On which sides a value's finite range is known to lie within that of float16.
Bounded bounded_sides(const ir::Graph& graph, const ir::Expr& value, int depth = 0) {
  constexpr int kDeepest = 8;
  if (value->op == ir::Op::Constant) {
    const bool infinite = std::isinf(value->number());
    return {infinite || value->number() >= -kLargestFloat16, infinite || value->number() <= kLargestFloat16};
  }
  const DType values = value->op == ir::Op::Load ? graph[value->tensor()].dtype : value->values;
  if (values == DType::Float16 || values <= DType::Int16) return {true, true};
  if (depth == kDeepest || value->arguments.empty()) return {};
  const auto side = [&](std::size_t i) { return bounded_sides(graph, value->arguments[i], depth + 1); };
  const auto either = [](Bounded left, Bounded right) {
    return Bounded{left.below && right.below, left.above && right.above};
  };
  switch (value->op) {
    case ir::Op::Select:
    case ir::Op::Branch: return either(side(1), side(2));
    case ir::Op::Maximum: return {side(0).below || side(1).below, side(0).above && side(1).above};
    case ir::Op::Minimum: return {side(0).below && side(1).below, side(0).above || side(1).above};
    case ir::Op::Reduce: return value->reduction() >= ir::Reduction::Maximum ? side(0) : Bounded{};
    default: return {};
  }
}

/// Tensors that products read or that come from their results. Positions, angles and grids that the model
/// computes on the side are neither, and keep their precision.
PerTensor<bool> find_activations(const ir::Graph& graph) {
  PerTensor<bool> activations(graph);
  for (const ir::Node& node : graph.nodes) {
    const std::vector<ir::TensorId> reads = ir::tensors_read(node);
    const bool downstream = is_heavy(node) || std::any_of(reads.begin(), reads.end(), [&](ir::TensorId read) {
                              return activations[read];
                            });
    for (const ir::Store& store : node.stores) activations[store.tensor] |= downstream;
  }
  for (const ir::Node& node : graph.nodes) {
    const auto* product = std::get_if<ir::Product>(&node.primitive);
    if (product == nullptr) continue;
    for (const ir::TensorId read : ir::tensors_read(product->a)) activations[read] = true;
  }
  // What decides an index is kept exact.
  for (const ir::Node& node : graph.nodes) {
    if (const auto* sort = std::get_if<ir::Sort>(&node.primitive)) {
      for (const ir::TensorId read : ir::tensors_read(sort->key)) activations[read] = false;
    }
    ir::for_each_node(node, [&](const ir::Expr& expr) {
      for (const ir::Index& index : expr->indices) {
        if (!ir::has_data(index)) continue;
        for (const ir::TensorId read : ir::tensors_read(ir::Expr(index))) activations[read] = false;
      }
    });
  }
  return activations;
}

/// Tables that a run gathers rows from, and that no product has already taken in float16.
void narrow_tables(ir::Graph& graph) {
  PerTensor<std::optional<ir::TensorId>> copies(graph);
  std::vector<ir::Node> steps;
  for (ir::Node& node : graph.nodes) {
    if (runs_at_load(graph, node)) continue;
    std::set<ir::TensorId> tables;
    ir::for_each_node(node, [&](const ir::Expr& load) {
      if (load->op == ir::Op::Load && is_constant(graph[load->tensor()]) &&
          graph[load->tensor()].dtype == DType::Float32 &&
          element_count(graph, load->tensor()) >= kLeastNarrowedConstant &&
          std::any_of(load->indices.begin(), load->indices.end(), ir::has_data)) {
        tables.insert(load->tensor());
      }
    });
    for (const ir::TensorId table : tables) {
      if (!copies[table]) {
        copies[table] = graph.add_intermediate(graph[table].sizes, DType::Float16).id;
        graph[*copies[table]].role = ir::Role::Folded;
        steps.push_back(make_copy(graph, table, *copies[table]));
      }
      redirect_loads(graph, node, table, *copies[table]);
    }
  }
  add_load_steps(graph, std::move(steps));
}

}  // namespace

void narrow_operands(ir::Graph& graph) {
  const auto narrow = [](DType& operand) { operand = operand == DType::Float32 ? DType::Float16 : operand; };
  for (ir::Node& node : graph.nodes) {
    if (runs_at_load(graph, node)) continue;
    if (auto* product = std::get_if<ir::Product>(&node.primitive)) narrow(product->operand);
    if (auto* attention = std::get_if<ir::Attention>(&node.primitive)) narrow(attention->operand);
  }
}

void narrow_tensors(ir::Graph& graph) {
  narrow_tables(graph);
  const PerTensor<bool> activations = find_activations(graph);
  PerTensor<bool> narrowed(graph);
  for (ir::Node& node : graph.nodes) {
    for (ir::Store& store : node.stores) {
      ir::TensorInfo& tensor = graph[store.tensor];
      narrowed[store.tensor] |=
          activations[store.tensor] && is_free(tensor) && !tensor.layout && tensor.dtype == DType::Float32;
      if (narrowed[store.tensor]) tensor.dtype = DType::Float16;
      if (!narrowed[store.tensor] && !(tensor.role == ir::Role::Folded && tensor.dtype == DType::Float16))
        continue;
      const Bounded bounded = bounded_sides(graph, store.value);
      if (!bounded.below || !bounded.above)
        store.value = ir::call("saturate_float16", DType::Float32, {store.value});
    }
  }
}

}  // namespace pumice::passes
