// Lowering alone: the formats' ways of passing arguments, errors, and symbolic sizes. Values are tested from
// Python.
#include <gmock/gmock.h>

#include "ops/table.h"

namespace pumice::ops {
namespace {

using testing::HasSubstr;

class Lowering : public testing::Test {
 protected:
  Value tensor(const Sizes& sizes, DType dtype = DType::Float32) { return builder.input(sizes, dtype); }
  Value ids(const Sizes& sizes) { return tensor(sizes, DType::Int64); }
  static Value integer(std::int64_t value) { return Index(value); }
  static Value list(const Sizes& items) { return Values(items.begin(), items.end()); }
  static Value text(const char* value) { return std::string(value); }

  /// As in "float32(2, 3)", with several results separated by spaces.
  std::string describe(const Value& value) {
    std::string description;
    if (const auto* items = std::get_if<Values>(&value)) {
      for (const Value& item : *items) description += (description.empty() ? "" : " ") + describe(item);
    } else if (const auto* index = std::get_if<Index>(&value)) {
      description = std::to_string(builder.symbols().hint(*index));
    } else {
      const auto& result = std::get<Tensor>(value);
      for (const Index& size : result.sizes)
        description += (description.empty() ? "" : ", ") + describe(size);
      description = std::string(name_of(result.dtype)) + "(" + description + ")";
    }
    return description;
  }

  std::string outcome(const Call& call) {
    try {
      return describe(lower(builder, call).result);
    } catch (const Error& error) {
      return error.what();
    }
  }

  ir::Builder builder;
  Value none;
  Value matrix = tensor({2, 3});
  Value image = tensor({1, 4, 8, 8});
};

TEST_F(Lowering, ReadsArgumentsAsEachFormatGivesThem) {
  const std::vector<std::pair<Call, std::string>> cases = {
      {{"aten::mean.out", {matrix, list({1}), true, none}}, "float32(2, 1)"},
      {{"aten::mean.dtype_out", {matrix, none}}, "float32()"},
      {{"aten::sum.IntList_out", {matrix, list({}), false, integer(7)}}, "float64()"},
      {{"aten::max.dim_max", {matrix, integer(1), false}}, "float32(2) int64(2)"},
      {{"aten::max.unary_out", {matrix}}, "float32()"},
      {{"aten::var.out", {matrix, list({0}), true, false}}, "float32(3)"},
      {{"aten::arange.out", {integer(5)}, {}, {DType::Int32}}, "int32(5)"},
      {{"aten::arange.start_out", {integer(1), integer(8), integer(2)}}, "int64(4)"},
      {{"aten::_to_copy.out", {matrix, false, none}, {}, {DType::Bool}}, "bool(2, 3)"},
      {{"aten::full_like.out", {matrix, integer(1), none}, {}, {DType::Int8}}, "int8(2, 3)"},
      {{"aten::upsample_nearest2d.vec_out", {image, none, Values{2.0, integer(3)}}}, "float32(1, 4, 16, 24)"},
      {{"aten::split_copy.Tensor_out", {matrix, integer(2), integer(-1)}}, "float32(2, 2) float32(2, 1)"},
      {{"aten.softmax.int", {matrix}, {{"dtype", DType::Float16}, {"dim", integer(0)}}}, "float16(2, 3)"},
      {{"aten.max_pool2d.default", {image, integer(2)}}, "float32(1, 4, 4, 4)"},
      {{"aten.unsqueeze_copy.default", {matrix, 1.0}}, "float32(2, 1, 3)"},
      {{"aten.mul.Scalar", {ids({2}), integer(2)}, {}, {DType::Float32}}, "float32(2)"},
      {{"aten.mul.Scalar", {ids({2}), 2.0}, {}, {DType::Int32}}, "int64(2)"},
      {{"_operator.floordiv", {integer(-7), integer(2)}}, "-4"},
      {{"_operator.mod", {integer(7), integer(-2)}}, "-1"},
      {{"executorch_prim::floordiv.Scalar", {integer(7), integer(-2)}}, "-4"},
      {{"executorch_prim::floordiv.int", {integer(-7), integer(2)}}, "-3"},
      {{"executorch_prim::mod.Scalar", {integer(-7), integer(2)}}, "-1"},
      {{"executorch_prim::round.Scalar", {2.5}}, "2"},
      {{"executorch_prim::sym_ite.Scalar", {false, integer(1), integer(2)}}, "2"},
  };
  for (const auto& [call, expected] : cases) EXPECT_EQ(outcome(call), expected) << call.name;
}

TEST_F(Lowering, NamesTheOperatorAndTheCause) {
  const Value cache = tensor({1, 8, 2, 4});
  const Value nibbles = tensor({4, 1}, DType::UInt8);
  const std::vector<std::pair<Call, std::string>> cases = {
      {{"aten.relu.default", {}}, "argument 'self' is missing"},
      {{"aten.relu.default", {matrix, matrix}}, "takes at most 1 arguments, but got 2"},
      {{"aten.relu.default", {text("x")}}, "argument 'self' must be of type Tensor, but got a string"},
      {{"aten.relu.default", {matrix}, {{"slope", 1.0}}}, "has no argument 'slope'"},
      {{"aten.add.Tensor", {matrix, tensor({4})}}, "sizes (2, 3) and (4) do not broadcast"},
      {{"aten.add_.Tensor", {tensor({3}), matrix}}, "does not fit in place"},
      {{"aten.bitwise_not.default", {matrix}}, "needs integers or bools"},
      {{"aten.view.default", {matrix, list({4, -1})}}, "cannot be viewed"},
      {{"aten.permute.default", {matrix, list({0, 0})}}, "dimension 0 is named twice"},
      {{"aten.select.int", {matrix, integer(1), integer(3)}}, "index 3 is out of range"},
      {{"aten.as_strided.default", {matrix, list({2, 3}), list({4, 1})}}, "reach outside"},
      {{"aten.mm.default", {matrix, matrix}}, "must be 2, but is 3"},
      {{"aten.conv2d.default", {image, tensor({2, 3, 3, 3})}}, "input channels must be 3, but is 4"},
      {{"aten.conv2d.default", {image, tensor({2, 4, 9, 9})}}, "does not fit"},
      {{"aten.conv2d.default", {image, tensor({2, 4, 3, 3}), none, list({0})}}, "stride must be between 1"},
      {{"aten.reflection_pad1d.default", {matrix, list({3, 0})}}, "does not suit"},
      {{"aten.gather.default", {matrix, integer(1), ids({3, 1})}}, "larger than the input"},
      {{"aten.embedding.default", {matrix, matrix}}, "must have an integer dtype"},
      {{"aten.amax.default", {tensor({2, 0}), list({1})}}, "is empty"},
      {{"aten.zeros.default", {list({1 << 20, 1 << 20})}}, "above the limit"},
      {{"aten._to_copy.default", {matrix, integer(9)}}, "complex"},
      {{"aten.dropout.default", {matrix, 0.5, true}}, "call eval()"},
      {{"llama.update_cache.default", {tensor({1, 3, 2, 4}), cache, integer(6)}},
       "do not fit in a cache of 8"},
      {{"et_vk.linear_q4gsw.default", {matrix, nibbles, tensor({1, 4}), integer(4)}}, "rows have 1 elements"},
      {{"_operator.floordiv", {integer(1), integer(0)}}, "division by zero"},
  };
  for (const auto& [call, cause] : cases) {
    EXPECT_THAT(outcome(call), testing::AllOf(testing::StartsWith(call.name + ": "), HasSubstr(cause)));
  }
}

TEST_F(Lowering, ReportsWhatChangesInPlace) {
  const Lowered sum = lower(builder, {"aten.add_.Tensor", {tensor({2, 3}, DType::Float16), matrix}});
  ASSERT_EQ(sum.mutations.size(), 1U);
  EXPECT_EQ(sum.mutations[0].first, 0);
  EXPECT_EQ(describe(sum.mutations[0].second), "float16(2, 3)");

  const Value step = tensor({1, 1, 2, 4});
  const Lowered attention = lower(
      builder, {"sdpa_with_kv_cache.default",
                {step, step, step, tensor({1, 8, 2, 4}), tensor({1, 8, 2, 4}), integer(3), integer(1)}});
  EXPECT_THAT(attention.mutations, testing::ElementsAre(testing::Key(3), testing::Key(4)));
}

TEST_F(Lowering, KeepsSizesSymbolic) {
  const Index length = builder.symbols().add_size(10, 64);
  const Index position = builder.symbols().add_integer(5);
  const Value sequence = tensor({2, length, 8});
  const Value picture = tensor({1, 4, length, length});
  const Value step = tensor({1, length, 2, 4});
  const std::vector<Call> calls = {
      {"aten.view.default", {sequence, list({-1, 4})}},
      {"aten.view.default", {sequence, list({2, length, -1, 2})}},
      {"aten.slice.Tensor", {sequence, integer(1), integer(1), integer(INT64_MAX)}},
      {"aten.slice.Tensor", {tensor({512}), integer(0), position, position + length}},
      {"aten.cat.default", {Values{sequence, sequence}, integer(1)}},
      {"aten.linear.default", {sequence, tensor({3, 8})}},
      {"aten.mean.dim", {sequence, list({1})}},
      {"aten.cumsum.default", {sequence, integer(1)}},
      {"aten.sort.default", {sequence, integer(1)}},
      {"aten.arange.start", {position, position + length}},
      {"aten.conv2d.default", {picture, tensor({2, 4, 3, 3}), none, list({2})}},
      {"aten.conv_transpose2d.input", {picture, tensor({4, 2, 3, 3}), none, list({2})}},
      {"aten.adaptive_avg_pool2d.default", {picture, list({1, 1})}},
      {"aten.upsample_bilinear2d.vec", {picture, none, false, Values{2.0, 1.5}}},
      {"aten.scaled_dot_product_attention.default", {sequence, sequence, sequence}},
      {"sdpa_with_kv_cache.default",
       {step, step, step, tensor({1, 99, 2, 4}), tensor({1, 99, 2, 4}), position, length}},
  };
  for (const Call& call : calls) {
    lower(builder, call);
    for (const ir::Condition& guard : builder.symbols().guards()) {
      ASSERT_NE(guard.kind, ir::Condition::Kind::Zero) << call.name << " fixes " << to_string(guard.value);
    }
  }
}

TEST_F(Lowering, MultipliesDequantisedTensorsInIntegers) {
  const std::vector<std::byte> zeros(4 * 4 * 3 * 3);
  const auto stored = [&](const std::vector<std::int64_t>& sizes, DType dtype) {
    return builder.constant(sizes, dtype, zeros);
  };
  const Value x =
      lower(builder, {"quantized_decomposed.dequantize_per_tensor.default",
                      {tensor({1, 4, 8, 8}, DType::UInt8), 0.1, integer(3), integer(0), integer(255), none}})
          .result;
  const Value weight =
      lower(builder, {"quantized_decomposed.dequantize_per_channel.default",
                      {stored({4, 4, 3, 3}, DType::Int8), stored({4}, DType::Float32),
                       stored({4}, DType::Int64), integer(0), integer(-127), integer(127), none}})
          .result;
  std::vector<DType> operands;
  for (const Value& input : {x, image}) lower(builder, {"aten.conv2d.default", {input, weight}});
  for (const ir::Node& node : builder.graph().nodes) {
    if (const auto* product = std::get_if<ir::Product>(&node.primitive)) operands.push_back(product->operand);
  }
  EXPECT_THAT(operands, testing::ElementsAre(DType::Int8, DType::Float32));
}

}  // namespace
}  // namespace pumice::ops
