#include "gpu/glsl.h"
#include "pumice/vulkan.h"
#include "runtime/support.h"

namespace pumice::test {

TEST(CustomNode, TakesParamsAndConstantsAndSitsBetweenOperators) {
  ComputeGraph graph = make_graph();
  const ValueRef x = graph.add_operator("aten.relu.default", {graph.add_input_tensor({3}, kFloat)});
  const ValueRef y = graph.add_tensor_like(x);
  std::array<float, 1> gain = {2};
  const ValueRef params = graph.create_params_buffer(std::as_bytes(std::span(gain)));
  const ValueRef symint = graph.add_symint(10);
  graph.add_custom_node({
      .glsl = shader("layout(binding = 0) readonly buffer X { float x[]; };"
                     "layout(binding = 1) readonly buffer C { float c[]; };"
                     "layout(binding = 2) writeonly buffer Y { float y[]; };"
                     "layout(binding = 3) uniform G { float gain; };"
                     "layout(binding = 4) uniform S { int symint; };"
                     "layout(binding = 5) uniform N { int n; };"
                     "layout(push_constant) uniform P { int whole; float part; };"
                     "layout(constant_id = 3) const int special = 0;",
                     "if (i < n) y[i] = x[i] * gain + c[i] + symint + whole + part + special;"),
      .args = {{{x, graph.add_tensorref({3}, kFloat, Floats{0, 0, 1})}, Access::Read}, {{y}, Access::Write}},
      .params = {params, symint, graph.add_scalar(3)},
      .push_constants = {100, 0.5F},
      .specialization_constants = {1000},
  });
  graph.set_output_tensor(graph.add_operator("aten.neg.default", {y}));
  EXPECT_THAT(run(graph, {-1, 1, 2}), ElementsAre(-1110.5, -1112.5, -1115.5));

  gain[0] = 3;
  graph.update_params_buffer(params, std::as_bytes(std::span(gain)));
  graph.set_symint(symint, 20);
  EXPECT_THAT(run(graph, {-1, 1, 2}), ElementsAre(-1120.5, -1123.5, -1127.5));
  EXPECT_EQ(graph.stats().recordings, 1);
}

TEST(CustomNode, MayBeSpirv) {
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({2}, kFloat);
  const ValueRef y = graph.add_tensor_like(x);
  CustomNode node = map_node(graph, x, y, "x[i] + 1");
  node.spirv = gpu::compile_glsl("map", std::exchange(node.glsl, {}), VK_API_VERSION_1_1);
  graph.add_custom_node(node);
  graph.set_output_tensor(y);
  EXPECT_THAT(run(graph, {1, 2}), ElementsAre(2, 3));
}

TEST(CustomNode, GetsItsConstantsPackedAtLoadInTheirOwnDtype) {
  for (const bool optimize : {true, false}) {
    ComputeGraph graph = make_graph({.precision = Precision::Float16,
                                     .optimize = optimize,
                                     .format = {.layout = MemoryLayout::HeightPacked}});
    const ValueRef y = graph.add_tensor({4}, kFloat);
    graph.add_custom_node(
        map_node(graph, graph.add_tensorref({2, 2}, kFloat, Floats{1, 2, 3, 4097}), y, "x[i]"));
    graph.set_output_tensor(y);
    graph.execute();
    EXPECT_THAT(graph.read_staging<float>(y), ElementsAre(1, 3, 2, 4097));
    EXPECT_EQ(graph.plan_info().dispatches.at(0).name, "map");
    EXPECT_EQ(graph.stats().weight_bytes, 16);
  }
}

TEST(CustomNode, UpdatesInPlaceWithoutTouchingEarlierReaders) {
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({2}, kFloat);
  const ValueRef y = graph.add_tensor_like(x);
  graph.add_custom_node(map_node(graph, x, y, "x[i] + 1"));
  const ValueRef before = graph.add_operator("aten.neg.default", {y});
  graph.add_custom_node(
      {.glsl = shader("layout(binding = 0) buffer Y { float y[]; };", "if (i < 2) y[i] *= 10;"),
       .args = {{{y}, Access::ReadWrite}}});
  graph.set_output_tensor(graph.add_operator("aten.cat.default", {{before, y}}));
  for (int turn = 0; turn < 2; ++turn) EXPECT_THAT(run(graph, {1, 2}), ElementsAre(-2, -3, 20, 30));
}

TEST(CustomNode, ResizesItsOutputAndItsGridWithNoNewRecording) {
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({3}, kFloat, {.dynamic_dims = {0}, .max_sizes = {100}});
  const ValueRef y = graph.add_tensor({0}, kFloat, {.max_sizes = {200}});
  graph.add_custom_node({
      .glsl = shader("layout(binding = 0) writeonly buffer Y { vec2 y[]; };"
                     "layout(binding = 1) readonly buffer X { float x[]; };"
                     "layout(binding = 2) uniform S { ivec4 sizes; };",
                     "if (i < sizes.x) y[i] = vec2(x[i], gl_WorkGroupSize.x);"),
      .args = {{{y}, Access::Write}, {{x}, Access::Read}},
      .params = {graph.sizes_ubo(x)},
      .global_size = [x](const ComputeGraph& sized) { return sized.create_global_wg_size(x); },
      .local_size = WorkgroupSize{8, 1, 1},
      .resize = [x, y](ComputeGraph& resized) { resized.virtual_resize(y, {2 * resized.size_at(0, x)}); },
  });
  graph.set_output_tensor(graph.add_operator("aten.sum.dim_IntList", {y, {0}}));
  for (const int length : {3, 100, 9}) {
    EXPECT_THAT(run(graph, {length}, Floats(static_cast<std::size_t>(length), 1)), ElementsAre(9 * length));
    EXPECT_THAT(graph.sizes_of(y), ElementsAre(2 * length));
  }
  EXPECT_EQ(graph.stats().recordings, 1);
}

TEST(CustomNode, FollowsTheWorkgroupSizeOfTheGraphOrOfItsShader) {
  for (const std::string layout :
       {"local_size_x_id = 0, local_size_y_id = 1, local_size_z_id = 2", "local_size_x = 2"}) {
    ComputeGraph graph = make_graph({.local_size = WorkgroupSize{4, 1, 1}});
    const ValueRef y = graph.add_tensor({8}, kFloat);
    graph.add_custom_node({.glsl = "#version 450\nlayout(" + layout +
                                   ") in; layout(binding = 0) buffer Y { float y[]; };"
                                   "void main() { y[gl_GlobalInvocationID.x] = gl_WorkGroupSize.x; }",
                           .args = {{{y}, Access::Write}}});
    graph.set_output_tensor(y);
    graph.execute();
    EXPECT_EQ(graph.read_staging<float>(y), Floats(8, layout.ends_with("x = 2") ? 2 : 4));
  }
}

TEST(CustomNode, ReadsAndWritesStagingBuffers) {
  ComputeGraph graph = make_graph();
  const ValueRef from = graph.add_staging(kFloat, 3);
  const ValueRef to = graph.add_staging(kFloat, 3);
  graph.add_custom_node(map_node(graph, from, to, "x[n - 1 - i]"));
  graph.copy_into_staging(from, counting(3));
  graph.execute();
  EXPECT_THAT(graph.read_staging<float>(to), ElementsAre(2, 1, 0));
}

TEST(CustomNode, SuggestedWorkgroupsKeepTheirLanesBusy) {
  const ComputeGraph graph;
  const std::vector<WorkgroupSize> grids = {{1, 1, 1000}, {1, 1000, 1},  {1000, 1, 1},
                                            {3, 1, 500},  {2, 2, 256},   {7, 7, 128},
                                            {56, 56, 16}, {224, 224, 1}, {5, 300, 3}};
  for (const WorkgroupSize& grid : grids) {
    const WorkgroupSize local = graph.create_local_wg_size(grid);
    double busy = 1;
    for (std::size_t axis = 0; axis < 3; ++axis)
      busy *= grid[axis] / (std::ceil(1.0 * grid[axis] / local[axis]) * local[axis]);
    EXPECT_EQ(local[0] * local[1] * local[2], 64U);
    EXPECT_GT(busy, 0.93) << testing::PrintToString(grid);
  }
}

TEST(CustomOperator, IsCalledByNameAndMayWrapTheBuiltInOne) {
  const CustomOperator scaled_square = [](ComputeGraph& graph, const OperatorCall& call) {
    const ValueRef y = graph.add_tensor_like(call.arguments.at(0));
    graph.add_custom_node(map_node(graph, call.arguments.at(0), y, "x[i] * x[i]"));
    return graph.add_operator("aten.mul.Scalar", {y, call.keywords.at("scale")});
  };
  const CustomOperator relu_plus_one = [](ComputeGraph& graph, const OperatorCall& call) {
    return graph.add_operator("aten.add.Scalar", {graph.add_operator(call.name, {call.arguments.at(0)}), 1});
  };
  ComputeGraph graph = make_graph(
      {.custom_operators = {{"demo.square", scaled_square}, {"aten.relu.default", relu_plus_one}}});
  const ValueRef x = graph.add_operator("aten.relu.default", {graph.add_input_tensor({2}, kFloat)});
  EXPECT_TRUE(graph.supports_operator("demo.square"));

  const std::string before = graph.dump();
  EXPECT_THAT([&] { graph.add_operator("demo.square", {x}, {.keywords = {{"scale", "text"}}}); },
              fails_with("demo.square"));
  EXPECT_EQ(graph.dump(), before);

  graph.set_output_tensor(graph.add_operator("demo.square", {x}, {.keywords = {{"scale", 10}}}));
  EXPECT_THAT(run(graph, {-1, 2}), ElementsAre(10, 90));
  EXPECT_THAT(run(graph, {3}, {0, 1, 3}), ElementsAre(10, 40, 160));
}

}  // namespace pumice::test
