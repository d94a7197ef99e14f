#include "runtime/support.h"

namespace pumice::test {
namespace {

/// The element at (c, h, w) of a tensor of sizes [1, 5, 2, 3] that counts from 1, or zero in its padding.
float element_at(int c, int h, int w) {
  return c < 5 && h < 2 && w < 3 ? static_cast<float>(c * 6 + h * 3 + w + 1) : 0;
}

}  // namespace

TEST(Format, CustomNodesSeeTexelsWhereTheFormatPutsThem) {
  struct Case {
    TensorFormat format;
    WorkgroupSize limits;
    std::string texel;
    float expected;
  };
  const std::vector<Case> cases = {
      {{StorageType::Texture3D, MemoryLayout::ChannelsPacked},
       {3, 2, 2},
       "ivec3(2, 1, 0)).w",
       element_at(3, 1, 2)},
      {{StorageType::Texture3D, MemoryLayout::WidthPacked},
       {1, 2, 5},
       "ivec3(0, 1, 4)).y",
       element_at(4, 1, 1)},
      {{StorageType::Texture3D, MemoryLayout::HeightPacked},
       {3, 1, 5},
       "ivec3(2, 0, 3)).y",
       element_at(3, 1, 2)},
      {{StorageType::Texture3D, MemoryLayout::ChannelsPacked, AxisMap::ChannelsWidthHeight},
       {2, 3, 2},
       "ivec3(1, 2, 1)).x",
       element_at(4, 1, 2)},
      {{StorageType::Texture2D, MemoryLayout::ChannelsPacked},
       {3, 4, 1},
       "ivec2(1, 3)).x",
       element_at(4, 1, 1)},
  };
  for (const Case& each : cases) {
    SCOPED_TRACE(each.texel);
    ComputeGraph graph = make_graph();
    const IOValueRef x = graph.add_input_tensor({1, 5, 2, 3}, kFloat, {.format = each.format});
    const ValueRef y = graph.add_tensor({4}, kFloat);
    const std::string image = each.format.storage == StorageType::Texture2D ? "image2D" : "image3D";
    graph.add_custom_node({.glsl = shader("layout(binding = 0) writeonly buffer Y { vec4 y; };"
                                          "layout(binding = 1, rgba32f) readonly uniform " +
                                              image +
                                              " x;"
                                              "layout(binding = 2) uniform L { ivec3 limits; };",
                                          "if (i == 0) y = vec4(limits, imageLoad(x, " + each.texel + ");"),
                           .args = {{{y}, Access::Write}, {{x}, Access::Read}},
                           .params = {graph.logical_limits_ubo(x)}});
    graph.set_output_tensor(y);
    EXPECT_EQ(graph.format_of(x), each.format);
    EXPECT_EQ(graph.logical_limits_of(x), each.limits);
    EXPECT_THAT(run(graph, counting(30, 1.0F)),
                ElementsAre(each.limits[0], each.limits[1], each.limits[2], each.expected));
  }
}

TEST(Format, CustomNodesWriteTexturesAndSampleThem) {
  ComputeGraph graph = make_graph({.format = {StorageType::Texture3D}});
  const IOValueRef x = graph.add_input_tensor({2, 5, 2, 3}, kFloat);
  const ValueRef y = graph.add_tensor_like(x);
  graph.add_custom_node(
      {.glsl = shader(
           "layout(binding = 0, rgba32f) writeonly uniform image3D y;"
           "layout(binding = 1) uniform sampler3D x;"
           "layout(binding = 2) uniform L { ivec3 limits; };",
           "if (all(lessThan(position, limits))) imageStore(y, position, -texelFetch(x, position, 0));"),
       .args = {{{y}, Access::Write}, {{x}, Access::Read}},
       .params = {graph.logical_limits_ubo(y)}});
  graph.set_output_tensor(y);
  EXPECT_EQ(graph.format_of(y), (TensorFormat{StorageType::Texture3D, MemoryLayout::ChannelsPacked}));
  EXPECT_EQ(run(graph, counting(60, 1.0F)), mapped(counting(60, 1.0F), std::negate<>()));
}

TEST(Format, ABufferHasItsPackedDimensionInnermost) {
  const std::vector<std::tuple<MemoryLayout, std::vector<int>, Sizes>> cases = {
      {MemoryLayout::WidthPacked, {0, 1, 2, 3}, {30, 6, 3, 1}},
      {MemoryLayout::HeightPacked, {0, 1, 3, 2}, {30, 6, 1, 2}},
      {MemoryLayout::ChannelsPacked, {0, 2, 3, 1}, {30, 1, 15, 5}}};
  for (const auto& [layout, order, strides] : cases) {
    ComputeGraph graph = make_graph();
    const ValueRef x = graph.add_operator("aten.abs.default", {graph.add_input_tensor({1, 5, 2, 3}, kFloat)},
                                          {.format = {.layout = layout}});
    const ValueRef y = graph.add_tensor({1}, kFloat);
    graph.add_custom_node(
        {.glsl = shader("layout(binding = 0) writeonly buffer Y { float y; };"
                        "layout(binding = 1) readonly buffer X { float x[]; };"
                        "layout(binding = 2) uniform S { ivec4 strides; };",
                        "if (i == 0) y = x[1 * strides.x + 1 * strides.y + 3 * strides.z];"),
         .args = {{{y}, Access::Write}, {{x}, Access::Read}},
         .params = {graph.strides_ubo(x)}});
    graph.set_output_tensor(y);
    EXPECT_EQ(graph.dim_order_of(x), order);
    EXPECT_EQ(graph.strides_of(x), strides);
    EXPECT_THAT(run(graph, counting(30, 1.0F)), ElementsAre(element_at(3, 1, 1)));
  }
}

TEST(Format, PackedInt8LayoutsPlaceEveryByte) {
  constexpr int kChannels = 6, kHeight = 5, kWidth = 7;  // In fours: 2, 2 and 2.
  const std::vector<std::pair<MemoryLayout, std::function<int(int, int, int)>>> cases = {
      {MemoryLayout::PackedInt8_4W, [](int c, int h, int w) { return (c * kHeight + h) * 8 + w; }},
      {MemoryLayout::PackedInt8_4C, [](int c, int h, int w) { return (h * kWidth + w) * 8 + c; }},
      {MemoryLayout::PackedInt8_4C1W,
       [](int c, int h, int w) { return ((h * 2 + c / 4) * kWidth + w) * 4 + c % 4; }},
      {MemoryLayout::PackedInt8_4W4C,
       [](int c, int h, int w) { return ((h * 2 + w / 4) * 2 + c / 4) * 16 + w % 4 * 4 + c % 4; }},
      {MemoryLayout::PackedInt8_4H4W,
       [](int c, int h, int w) { return ((c * 2 + h / 4) * 2 + w / 4) * 16 + h % 4 * 4 + w % 4; }},
  };
  const auto values = counting<std::int8_t>(kChannels * kHeight * kWidth, -100);
  for (const auto& [layout, address_of] : cases) {
    SCOPED_TRACE(static_cast<int>(layout));
    ComputeGraph graph = make_graph();
    const IOValueRef x =
        graph.add_input_tensor({1, kChannels, kHeight, kWidth}, DType::Int8, {.format = {.layout = layout}});
    const std::int64_t bytes = graph.create_global_wg_size(x)[0];
    const ValueRef raw = graph.add_tensor({bytes}, DType::Int8);
    const ValueRef same = graph.add_tensor_like(x);
    graph.add_custom_node({.glsl = shader("layout(binding = 0) writeonly buffer R { uint raw[]; };"
                                          "layout(binding = 1) writeonly buffer S { uint same[]; };"
                                          "layout(binding = 2) readonly buffer X { uint x[]; };"
                                          "layout(binding = 3) uniform N { int n; };",
                                          "if (i < n / 4) raw[i] = same[i] = x[i];"),
                           .args = {{{raw, same}, Access::Write}, {{x}, Access::Read}},
                           .params = {graph.numel_ubo(raw)}});
    graph.set_output_tensor(raw);
    graph.set_output_tensor(same);
    graph.copy_into_staging(x, values);
    graph.execute();
    const auto memory = graph.read_staging<std::int8_t>(raw);
    std::vector<std::int8_t> gathered;
    for (int index = 0; index < std::ssize(values); ++index) {
      gathered.push_back(memory.at(static_cast<std::size_t>(
          address_of(index / (kHeight * kWidth), index / kWidth % kHeight, index % kWidth))));
    }
    EXPECT_EQ(gathered, values);
    EXPECT_EQ(graph.read_staging<std::int8_t>(same), values);
  }
}

TEST(Format, TheOverridesOfAGraphReachBuiltInKernels) {
  ComputeGraph graph = make_graph(
      {.optimize = false,
       .format = {StorageType::Texture3D, MemoryLayout::HeightPacked, AxisMap::ChannelsWidthHeight},
       .local_size = WorkgroupSize{3, 2, 1}});
  graph.set_output_tensor(
      graph.add_operator("aten.neg.default", {graph.add_input_tensor({1, 5, 2, 3}, kFloat)}));
  EXPECT_EQ(run(graph, counting(30, 1.0F)), mapped(counting(30, 1.0F), std::negate<>()));
  EXPECT_THAT(graph.dump_optimized(), HasSubstr("texture3d order [0, 1, 2, 3] 4x2"));
}

TEST(Format, AKernelWhoseTileIsWiderThanItsResultStillWritesATexture) {
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({4, 4, 1}, kFloat);
  const ValueRef attended =
      graph.add_operator("aten.scaled_dot_product_attention.default", {x, x, x, std::nullopt, 0.0, true},
                         {.format = {StorageType::Texture3D, MemoryLayout::WidthPacked}});
  graph.set_output_tensor(graph.add_operator("aten.cat.default", {{attended, x}, 1}));
  EXPECT_THAT(run(graph, Floats(16, 3)), near(Floats(32, 3)));
}

TEST(Format, ATensorTooLargeForATextureGoesToABuffer) {
  ComputeGraph graph = make_graph({.format = {StorageType::Texture3D, MemoryLayout::WidthPacked}});
  const std::int64_t limit = graph.device().capabilities().max_image_3d;
  EXPECT_EQ(graph.suggested_format({limit, 1}).storage, StorageType::Texture3D);
  EXPECT_EQ(graph.suggested_format({limit + 1, 1}).storage, StorageType::Buffer);
  const IOValueRef x = graph.add_input_tensor({limit + 1, 1}, kFloat, {.format = {StorageType::Texture3D}});
  graph.set_output_tensor(graph.add_operator("aten.neg.default", {x}));
  EXPECT_EQ(graph.format_of(x).storage, StorageType::Buffer);
  EXPECT_EQ(run(graph, counting(limit + 1)), mapped(counting(limit + 1), std::negate<>()));
}

}  // namespace pumice::test
