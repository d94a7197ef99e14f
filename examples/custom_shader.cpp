// An operator of your own, written in GLSL. Models loaded from files can call it by the same name.

#include <cstdio>
#include <vector>

#include "pumice/compute_graph.h"

namespace {

constexpr const char* kShader = R"(#version 450
layout(local_size_x_id = 0, local_size_y_id = 1, local_size_z_id = 2) in;
layout(binding = 0) writeonly buffer Output { float y[]; };
layout(binding = 1) readonly buffer Input { float x[]; };
layout(binding = 2) uniform Size { int count; };
layout(push_constant) uniform Step { float step_size; };

void main() {
  int i = int(gl_GlobalInvocationID.x);
  if (i < count) y[i] = floor(x[i] / step_size) * step_size;
})";

pumice::ValueRef posterize(pumice::ComputeGraph& graph, const pumice::OperatorCall& call) {
  const pumice::ValueRef x = call.arguments.at(0);
  const pumice::ValueRef y = graph.add_tensor_like(x);
  graph.add_custom_node({
      .name = call.name,
      .glsl = kShader,
      .args = {{{y}, pumice::Access::Write}, {{x}, pumice::Access::Read}},
      .params = {graph.numel_ubo(y)},
      .push_constants = {static_cast<float>(graph.get_double(call.arguments.at(1)))},
  });
  return y;
}

}  // namespace

int main() try {
  pumice::ComputeGraph graph({.custom_operators = {{"demo.posterize.default", posterize}}});
  const auto x = graph.add_input_tensor({4}, pumice::DType::Float32);
  const auto y =
      graph.add_operator("demo.posterize.default", {graph.add_operator("aten.abs.default", {x}), 0.25});
  graph.set_output_tensor(y);

  graph.copy_into_staging(x, std::vector<float>{0.1F, -0.3F, 0.6F, -0.9F});
  graph.execute();
  const std::vector<float> result = graph.read_staging<float>(y);
  std::printf("%g %g %g %g\n\n%s", result[0], result[1], result[2], result[3],
              graph.dump_optimized().c_str());
  return result == std::vector<float>{0, 0.25F, 0.5F, 0.75F} ? 0 : 1;
} catch (const pumice::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
