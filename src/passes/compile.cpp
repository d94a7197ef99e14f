#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "base/fail.h"
#include "ir/builder.h"
#include "kernels/generate.h"
#include "kernels/share_pipelines.h"
#include "passes/analysis.h"
#include "passes/memory_plan.h"

namespace pumice::passes {
namespace {

void optimise(ir::Graph& graph, const Target& target) {
  inline_views(graph);
  recognise_attention(graph);
  split_long_products(graph, target);
  inline_single_uses(graph, target);
  update_in_place(graph, true);
  split_concatenations(graph);
  fold_constants(graph);
  merge_products(graph, target);
  pair_rotated_columns(graph, target);
  fuse_epilogues(graph, target);
  if (separate_gates(graph, target)) fuse_epilogues(graph, target);
  inline_cheap_maps(graph, target);
}

void find_bounds(ir::Graph& graph) {
  const Usage usage(graph);
  for (ir::TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    ir::TensorInfo& tensor = graph[id];
    if (tensor.role == ir::Role::Intermediate && usage.readers[id].empty() && usage.writers[id].empty())
      continue;
    tensor.bounds.clear();
    for (const ir::Index& size : tensor.sizes) tensor.bounds.emplace_back(graph.symbols.bound(size));
    if (const std::int64_t count = tensor.layout->element_count(tensor.bounds).constant_term();
        count > ir::kMaxElements) {
      fail(ErrorKind::Unsupported, "a tensor of up to {} elements is above the limit of {}", count,
           ir::kMaxElements);
    }
  }
}

std::vector<Dispatch> generate_all(const ir::Graph& graph, const Target& target) {
  constexpr std::size_t kNodesWorthAThread = 16;
  std::vector<Dispatch> dispatches(graph.nodes.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < dispatches.size(); i = next++)
      dispatches[i] = kernels::generate(graph, graph.nodes[i], target);
  };
  std::vector<std::future<void>> workers;
  const std::size_t threads =
      std::min<std::size_t>(std::thread::hardware_concurrency(), dispatches.size() / kNodesWorthAThread);
  while (workers.size() + 1 < threads) workers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& worker : workers) worker.get();
  return dispatches;
}

/// Puts each dispatch in the first level after everything that it must wait for.
void order_into_levels(Schedule& schedule, std::vector<Dispatch> dispatches) {
  const ir::Graph& graph = schedule.graph;
  PerTensor<std::size_t> after_writes(graph);
  PerTensor<std::size_t> after_reads(graph);
  for (std::size_t i = 0; i < dispatches.size(); ++i) {
    if (runs_at_load(graph, graph.nodes[i])) {
      schedule.load_steps.push_back(std::move(dispatches[i]));
      continue;
    }
    std::size_t level = 0;
    for (const auto& [tensor, piece, written] : dispatches[i].bindings) {
      if (!written || !graph[tensor].in_parts) level = std::max(level, after_writes[tensor]);
      if (written) level = std::max(level, after_reads[tensor]);
    }
    for (const auto& [tensor, piece, written] : dispatches[i].bindings) {
      std::size_t& after = written ? after_writes[tensor] : after_reads[tensor];
      after = std::max(after, level + 1);
    }
    schedule.levels.resize(std::max(schedule.levels.size(), level + 1));
    schedule.levels[level].push_back(std::move(dispatches[i]));
  }
}

void share_pipelines(Schedule& schedule) {
  std::vector<Dispatch*> dispatches;
  for (std::vector<Dispatch>& level : schedule.levels) {
    for (Dispatch& dispatch : level) dispatches.push_back(&dispatch);
  }
  kernels::share_pipelines(dispatches);
}

}  // namespace

Schedule compile(ir::Graph graph, const Target& target) {
  remove_dead_code(graph);
  stage_inputs(graph);
  if (target.optimise) {
    optimise(graph, target);
  } else {
    update_in_place(graph, false);
    fold_constants(graph);
  }
  if (target.half_precision) narrow_operands(graph);
  pack_weights(graph, target);
  if (target.optimise) inline_load_steps(graph, target);
  if (target.half_precision) narrow_tensors(graph);
  choose_layouts(graph, target);
  split_long_reductions(graph, target);
  find_bounds(graph);
  repair_texture_writes(graph, target);
  if (target.optimise) {
    fuse_prologues(graph, target);
    fuse_windows(graph, target);
  }

  Schedule schedule;
  schedule.graph = std::move(graph);
  order_into_levels(schedule, generate_all(schedule.graph, target));
  share_pipelines(schedule);
  plan_memory(schedule, target.capabilities);
  return schedule;
}

}  // namespace pumice::passes
