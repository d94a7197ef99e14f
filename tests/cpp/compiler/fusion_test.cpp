#include <gtest/gtest.h>
#include <vulkan/vulkan_core.h>

#include <limits>

#include "compiler/sketch.h"
#include "gpu/glsl.h"

namespace pumice::testing {
namespace {

using ir::Index;
using ir::Tensor;

Tensor bottleneck(Sketch& op) {
  const Tensor x = op("relu.default", {op.convolution(op.input({1, 3, 32, 32}), 64, 7, 2)});
  Tensor y = op("relu.default", {op.convolution(x, 32, 1)});
  y = op.convolution(op("relu.default", {op.convolution(y, 32, 3, 2)}), 128, 1);
  return op("mean.dim",
            {op("relu.default", {op("add.Tensor", {y, op.convolution(x, 128, 1, 2)})}), integers({2, 3})});
}

Tensor squeeze_and_excite(Sketch& op) {
  Tensor x = op("silu.default", {op.convolution(op.input({1, 16, 7, 7}), 96, 1)});
  x = op("silu.default", {op.convolution(x, 96, 5, 1, 96)});
  Tensor gate = op("silu.default", {op.convolution(op("mean.dim", {x, integers({2, 3}), true}), 8, 1)});
  gate = op("sigmoid.default", {op.convolution(gate, 96, 1)});
  return op.convolution(op("mul.Tensor", {x, gate}), 16, 1);
}

Tensor inverted_residual(Sketch& op, int side) {
  const Tensor x = op("relu.default", {op.convolution(op.input({1, 16, side, side}), 96, 1)});
  return op.convolution(op.convolution(op("relu.default", {op.convolution(x, 96, 3, 1, 96)}), 24, 1), 24, 1);
}

Tensor branches_joined(Sketch& op) {
  const Tensor x = op.input({1, 16, 14, 14});
  const List parts = {op("relu.default", {op.convolution(x, 32, 3)}),
                      op("relu.default", {op.convolution(x, 16, 5)})};
  return op("mean.dim", {op.convolution(op("cat.default", {parts, Index(1)}), 32, 3), integers({2, 3})});
}

Tensor rms_norm_in_pieces(Sketch& op, const Tensor& x) {
  const Tensor mean = op("mean.dim", {op("pow.Tensor_Scalar", {x, Index(2)}), integers({-1}), true});
  const Tensor scaled = op("mul.Tensor", {x, op("rsqrt.default", {op("add.Tensor", {mean, 1e-6})})});
  return op("mul.Tensor", {scaled, op.weight({x.sizes.back().constant_term()})});
}

Tensor gated_layer(Sketch& op) {
  const Tensor x = op.linear(op.input({1, 40, 64}), 64);
  const Tensor normed = rms_norm_in_pieces(op, x);
  const Tensor gate = op("silu.default", {op.linear(normed, 256)});
  return op("add.Tensor", {x, op.linear(op("mul.Tensor", {gate, op.linear(normed, 256)}), 64)});
}

/// As ExecuTorch's exporter leaves scaled_dot_product_attention.
Tensor attention_in_pieces(Sketch& op, const Index& length) {
  const Tensor x = op.input({1, length, 128});
  const auto heads = [&] {
    const Tensor split = op("view.default", {op.linear(x, 128), List{Index(1), length, Index(2), Index(64)}});
    return op("permute.default", {split, integers({0, 2, 1, 3})});
  };
  const Tensor query = op("mul.Tensor", {heads(), 0.35});
  const Tensor key = op("mul.Tensor", {op("permute.default", {heads(), integers({0, 1, 3, 2})}), 0.35});
  const Tensor value = heads();
  const Tensor scores = op("add.Tensor", {op("matmul.default", {query, key}), op.input({1, 1, 1, length})});
  const Tensor visible =
      op("logical_not.default", {op("eq.Scalar", {scores, -std::numeric_limits<double>::infinity()})});
  const Tensor hidden = op("logical_not.default", {op("any.dim", {visible, Index(-1), true})});
  const Tensor shares = op("_softmax.default", {scores, Index(-1), false});
  const Tensor mixed =
      op("matmul.default", {op("where.self", {hidden, op("zeros_like.default", {shares}), shares}), value});
  const Tensor joined = op("reshape.default", {op("permute.default", {mixed, integers({0, 2, 1, 3})}),
                                               List{Index(1), length, Index(128)}});
  return op("layer_norm.default", {op("add.Tensor", {x, op.linear(joined, 128)}), integers({128})});
}

struct FusionCase {
  std::string name;
  Tensor (*build)(Sketch&);
  std::string kernels;
};

const std::vector<FusionCase> kFusionCases = {
    {"bottleneck", bottleneck, "map product product+product product product rows"},
    {"squeeze_and_excite", squeeze_and_excite, "map product window product product product"},
    {"small_inverted_residual", [](Sketch& op) { return inverted_residual(op, 28); },
     "map product product product map"},
    {"large_inverted_residual", [](Sketch& op) { return inverted_residual(op, 100); },
     "map product window product product map"},
    {"concatenation", branches_joined, "map product+product product rows"},
    {"gated_layer", gated_layer, "map product rows product product"},
    {"attention", [](Sketch& op) { return attention_in_pieces(op, 50); },
     "map+map product attention product rows"},
    {"attention_of_any_length",
     [](Sketch& op) { return attention_in_pieces(op, op.builder.symbols().add_size(50, 512)); },
     "map+map product attention product rows"},
    {"long_sum", [](Sketch& op) { return op("sum.default", {op.input({3, 1000, 1000})}); }, "rows rows"},
    {"large_group_norm",
     [](Sketch& op) {
       const Tensor x = op.convolution(op.input({1, 4, 128, 128}), 320, 1);
       return op.convolution(op("group_norm.default", {x, Index(32)}), 16, 3, 8);
     },
     "map product rows rows map product"},
    {"index_from_a_reduction",
     [](Sketch& op) {
       const Tensor token = op("argmax.default", {op.linear(op.input({1, 16}), 4000), Index(1)});
       return op("embedding.default", {op.weight({4000, 8}), token});
     },
     "map product rows"},
    {"long_filter_in_one_dimension",
     [](Sketch& op) {
       const Tensor x = op("permute.default", {op.linear(op.input({4, 999, 16}), 512), integers({0, 2, 1})});
       return op(
           "sum.dim_IntList",
           {op("conv1d.default",
               {x, op.weight({512, 1, 31}), {}, integers({1}), integers({15}), integers({1}), Index(512)}),
            integers({1})});
     },
     "map product window rows"},
    {"int8_product",
     [](Sketch& op) {
       return op("_int_mm.default", {op.input({40, 96}, DType::Int8), op.weight({96, 64}, DType::Int8)});
     },
     "map product"},
};

class Fusion : public ::testing::TestWithParam<FusionCase> {};

TEST_P(Fusion, LeavesTheseKernelsAndTheyCompile) {
  Sketch sketch;
  const Tensor output = GetParam().build(sketch);
  for (const bool half_precision : {false, true}) {
    passes::Target target = desktop_target();
    target.half_precision = half_precision;
    const passes::Schedule schedule = sketch.compile(output, target);
    EXPECT_EQ(outline(schedule), GetParam().kernels) << ir::to_string(schedule.graph);
    for (const std::vector<passes::Dispatch>& level : schedule.levels) {
      for (const passes::Dispatch& dispatch : level) {
        EXPECT_FALSE(gpu::compile_glsl(dispatch.name, dispatch.glsl, VK_API_VERSION_1_3).empty());
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, Fusion, ::testing::ValuesIn(kFusionCases),
                         [](const auto& test) { return test.param.name; });

TEST(MemoryPlan, AttentionNeedsMemoryInProportionToLength) {
  const auto bytes_for = [](int length) {
    Sketch sketch;
    return sketch.compile(attention_in_pieces(sketch, length)).arena_bytes.at(0);
  };
  EXPECT_LE(bytes_for(8192), 16 * bytes_for(512));
}

TEST(MemoryPlan, AChainAlternatesBetweenTwoTensors) {
  Sketch sketch;
  Tensor x = sketch.input({64, 64});
  for (int layer = 0; layer < 12; ++layer) x = sketch("relu.default", {sketch.linear(x, 64)});
  EXPECT_EQ(sketch.compile(x).arena_bytes, std::vector<std::int64_t>{2 * 64 * 64 * 4});
}

TEST(MemoryPlan, ASmallTensorBetweenLargeOnesLeavesNoGap) {
  Sketch sketch;
  Tensor x = sketch.input({64, 64});
  for (const int width : {256, 256, 128, 384, 128}) x = sketch("relu.default", {sketch.linear(x, width)});
  const passes::Schedule schedule = sketch.compile(x);
  EXPECT_EQ(schedule.arena_bytes, std::vector{schedule.live_bytes});
}

}  // namespace
}  // namespace pumice::testing
