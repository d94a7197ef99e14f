// A layer that takes any number of rows, with one compilation and one recording.

#include <cmath>
#include <cstdio>
#include <vector>

#include "pumice/compute_graph.h"

int main() try {
  using pumice::DType;
  pumice::ComputeGraph graph;
  const auto x = graph.add_input_tensor({4, 2}, DType::Float32, {.dynamic_dims = {0}, .max_sizes = {256, 2}});
  const auto weight = graph.add_tensorref({3, 2}, DType::Float32, std::vector<float>{1, 1, 1, -1, -1, -1});
  const auto product = graph.add_operator("aten.linear.default", {x, weight});
  const auto y =
      graph.add_operator("aten.sum.dim_IntList", {graph.add_operator("aten.relu.default", {product}), {0}});
  graph.set_output_tensor(y);
  graph.prepack();

  for (const int rows : {4, 200, 7}) {
    graph.resize_input(0, {rows, 2});
    graph.copy_into_staging(x, std::vector<float>(2 * static_cast<std::size_t>(rows), 0.5F));
    graph.execute();
    const std::vector<float> sums = graph.read_staging<float>(y);
    std::printf("%3d rows: %g %g %g\n", rows, sums[0], sums[1], sums[2]);
    if (std::lround(sums[0]) != rows) return 1;
  }
  std::printf("%d compilation, %d recording\n", static_cast<int>(graph.stats().plans),
              static_cast<int>(graph.stats().recordings));
} catch (const pumice::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
