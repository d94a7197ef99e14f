// How the time to build and to plan a graph grows with its number of operators.

#include <fmt/base.h>

#include <CLI/CLI.hpp>

#include "pumice/compute_graph.h"
#include "timing.h"

namespace {

using pumice::ComputeGraph;
using pumice::ValueRef;

constexpr std::int64_t kFeatures = 32;

/// Adds operators to `x`, and says how many.
struct Pattern {
  std::string_view name;
  int operators;
  ValueRef (*add)(ComputeGraph& graph, ValueRef x);
};

ValueRef add_residual_block(ComputeGraph& graph, ValueRef x) {
  const ValueRef weight = graph.add_tensorref({kFeatures, kFeatures}, pumice::DType::Float32,
                                              std::vector<float>(kFeatures * kFeatures));
  const ValueRef normalised = graph.add_operator("aten.layer_norm.default", {x, {kFeatures}});
  const ValueRef product = graph.add_operator("aten.linear.default", {normalised, weight});
  return graph.add_operator("aten.add.Tensor", {x, graph.add_operator("aten.relu.default", {product})});
}

ValueRef add_elementwise_pair(ComputeGraph& graph, ValueRef x) {
  return graph.add_operator("aten.mul.Tensor", {graph.add_operator("aten.sigmoid.default", {x}), x});
}

double milliseconds_of(const std::function<void()>& work) { return bench::microseconds_of(work) / 1000; }

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Times building and planning graphs of growing size.");
  std::vector<int> counts = {1000, 3000, 10000};
  app.add_option("--operators", counts, "The sizes of the graphs")->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);

  const pumice::Device device = pumice::Device::shared();
  fmt::println("{:<12} {:>9} {:>10} {:>9} {:>9} {:>15}", "pattern", "operators", "dispatches", "build ms",
               "plan ms", "us per operator");
  for (const Pattern& pattern :
       {Pattern{"residual", 4, add_residual_block}, Pattern{"elementwise", 2, add_elementwise_pair}}) {
    for (const int count : counts) {
      ComputeGraph graph({.device = device});
      const double build = milliseconds_of([&] {
        ValueRef x = graph.add_input_tensor({8, kFeatures}, pumice::DType::Float32);
        for (int added = 0; added < count; added += pattern.operators) x = pattern.add(graph, x);
        graph.set_output_tensor(x);
      });
      const double plan = milliseconds_of([&] { graph.prepare(); });
      fmt::println("{:<12} {:>9} {:>10} {:>9.1f} {:>9.1f} {:>15.1f}", pattern.name, count,
                   graph.stats().dispatches, build, plan, 1000 * (build + plan) / count);
    }
  }
} catch (const pumice::Error& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
