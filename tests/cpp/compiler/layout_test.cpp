#include <gtest/gtest.h>

#include "compiler/sketch.h"
#include "ir/rewrite.h"

namespace pumice::testing {
namespace {

/// The layouts in which the last product of a schedule reads its operands.
std::pair<std::string, std::string> operand_layouts(const passes::Schedule& schedule) {
  std::pair<std::string, std::string> layouts;
  for (const ir::Node& node : schedule.graph.nodes) {
    const auto* product = std::get_if<ir::Product>(&node.primitive);
    if (product == nullptr) continue;
    const auto of = [&](const ir::Expr& operand) {
      return ir::to_string(*schedule.graph[ir::tensors_read(operand).at(0)].layout);
    };
    layouts = {of(product->a), of(product->b[0])};
  }
  return layouts;
}

TEST(Layouts, ActivationsFollowTheShapeOfTheConvolution) {
  const auto input_layout = [](int channels) {
    Sketch sketch;
    return operand_layouts(sketch.compile(sketch.convolution(sketch.input({2, channels, 8, 8}), 16, 3)))
        .first;
  };
  EXPECT_EQ(input_layout(32), "buffer order [0, 2, 3, 1]");
  EXPECT_EQ(input_layout(3), "buffer order [0, 2, 3, 1] 4x1");
}

TEST(Layouts, Int8WeightsFollowTheTier) {
  Sketch sketch;
  const ir::Tensor sums =
      sketch("_int_mm.default", {sketch.input({40, 96}, DType::Int8), sketch.weight({96, 64}, DType::Int8)});
  passes::Target without_matrices = desktop_target();
  without_matrices.capabilities.matrix_units.clear();
  EXPECT_EQ(operand_layouts(sketch.compile(sums)).second, "buffer order [1, 0] 16x1 64x0");
  EXPECT_EQ(operand_layouts(sketch.compile(sums, without_matrices)).second, "buffer order [1, 0] 32x1 4x0");
}

TEST(Layouts, NothingIsRepackedBetweenInt8Convolutions) {
  Sketch sketch;
  const auto convert = [&](const std::string& name, const ir::Tensor& tensor) {
    const List arguments = {tensor, 0.02, ir::Index(0), ir::Index(-128), ir::Index(127), DType::Int8};
    return std::get<ir::Tensor>(
        ops::lower(sketch.builder,
                   {"quantized_decomposed." + name + "_per_tensor.default", arguments, {}, {}})
            .result);
  };
  ir::Tensor x = convert("quantize", sketch.input({1, 3, 32, 32}));
  for (const auto& [channels, window, groups] : {std::array{32, 3, 1}, {32, 3, 32}, {16, 1, 1}, {96, 1, 1}}) {
    const ir::Tensor weight =
        sketch.weight({channels, x.sizes[1].constant_term() / groups, window, window}, DType::Int8);
    const List arguments = {convert("dequantize", x), convert("dequantize", weight),
                            std::monostate(),         integers({1}),
                            integers({window / 2}),   integers({1}),
                            ir::Index(groups)};
    x = convert("quantize", sketch("relu.default", {sketch("conv2d.default", arguments)}));
  }
  const passes::Schedule schedule =
      sketch.compile(sketch("mean.dim", {convert("dequantize", x), integers({2, 3})}));
  EXPECT_EQ(outline(schedule), "map product window product product rows");
  for (const passes::Dispatch& dispatch : {schedule.levels.at(1).at(0), schedule.levels.at(3).at(0)}) {
    EXPECT_TRUE(dispatch.name.starts_with("product int8")) << dispatch.name;
  }
}

TEST(Layouts, OnlyALargeOperandThatLiesAcrossIsRepacked) {
  const auto kernels_for = [](int size) {
    Sketch sketch;
    const ir::Tensor state = sketch.builder.resident({1, 64, size, size}, DType::Float32);
    return outline(sketch.compile(sketch("amax.default", {sketch.convolution(state, 64, 3), integers({1})})));
  };
  EXPECT_EQ(kernels_for(8), "product rows");
  EXPECT_EQ(kernels_for(128), "map product rows");
}

}  // namespace
}  // namespace pumice::testing
