#include "runtime/support.h"

namespace pumice::test {

TEST(Values, KeepTheirTypesAndContentsWhileTheGraphGrows) {
  ComputeGraph graph;
  const ValueRef integer = graph.add_scalar(std::int64_t{1} << 40);
  const ValueRef real = graph.add_scalar(0.5);
  const ValueRef flag = graph.add_scalar(true);
  const ValueRef dtype = graph.add_scalar(DType::Int8);
  const ValueRef text = graph.add_string("floor");
  const ValueRef symint = graph.add_symint(7);
  const ValueRef integers = graph.add_scalar_list({1, -2});
  const ValueRef reals = graph.add_scalar_list({1.5, 2.5});
  const ValueRef flags = graph.add_scalar_list(std::vector<bool>{true, false});
  const ValueRef mixed = graph.add_value_list({integer, symint});
  const ValueRef tensor = graph.add_tensor({2, 3, 4}, DType::Float16);
  const ValueRef constant = graph.add_tensorref({2}, kFloat, Floats{1, 2});
  const ValueRef staging = graph.add_staging(DType::Int32, 5);
  for (int filler = 0; filler < 2000; ++filler) graph.add_tensor({1}, kFloat);

  const std::vector<std::pair<ValueRef, ValueType>> types = {{graph.add_none(), ValueType::None},
                                                             {{}, ValueType::None},
                                                             {integer, ValueType::Int},
                                                             {real, ValueType::Double},
                                                             {flag, ValueType::Bool},
                                                             {dtype, ValueType::ScalarType},
                                                             {text, ValueType::String},
                                                             {symint, ValueType::SymInt},
                                                             {integers, ValueType::IntList},
                                                             {reals, ValueType::DoubleList},
                                                             {flags, ValueType::BoolList},
                                                             {mixed, ValueType::ValueList},
                                                             {tensor, ValueType::Tensor},
                                                             {constant, ValueType::TensorRef},
                                                             {staging, ValueType::Staging}};
  for (const auto& [value, type] : types) EXPECT_EQ(graph.type_of(value), type) << value.index;

  EXPECT_EQ(graph.get_int(integer), std::int64_t{1} << 40);
  EXPECT_EQ(graph.get_double(real), 0.5);
  EXPECT_TRUE(graph.get_bool(flag));
  EXPECT_EQ(graph.get_scalar_type(dtype), DType::Int8);
  EXPECT_EQ(graph.get_string(text), "floor");
  EXPECT_EQ(graph.read_symint(symint), 7);
  EXPECT_THAT(graph.get_int_list(integers), ElementsAre(1, -2));
  EXPECT_THAT(graph.get_double_list(reals), ElementsAre(1.5, 2.5));
  EXPECT_THAT(graph.get_bool_list(flags), ElementsAre(true, false));
  EXPECT_THAT(graph.get_int_list(mixed), ElementsAre(std::int64_t{1} << 40, 7));
  EXPECT_THAT(graph.sizes_of(tensor), ElementsAre(2, 3, 4));
  EXPECT_THAT(graph.strides_of(tensor), ElementsAre(12, 4, 1));
  EXPECT_EQ(graph.size_at(-1, tensor), 4);
  EXPECT_EQ(graph.dim_of(tensor), 3);
  EXPECT_EQ(graph.numel_of(staging), 5);
  EXPECT_EQ(graph.dtype_of(tensor), DType::Float16);
}

TEST(Values, SizesAreInferredAndDumpedWithNoDevice) {
  ComputeGraph graph;
  const IOValueRef image = graph.add_input_tensor({1, 2, 8, 8}, kFloat, {.name = "image"});
  const ValueRef weight = graph.add_tensorref({4, 2, 3, 3}, kFloat, Floats(72));
  const ValueRef features = graph.add_operator(
      "aten.convolution.default", {image, weight, std::nullopt, {2, 2}, {1, 1}, {1, 1}, false, {0, 0}, 1});
  const ValueRef halves =
      graph.add_operator("aten.split.Tensor", {features, 3}, {.keywords = {{"dim", 1}}, .source = "head"});
  EXPECT_THAT(graph.sizes_of(graph.get_value_list(halves).at(1)), ElementsAre(1, 1, 4, 4));

  graph.resize_input(0, {3, 2, 12, 8});
  graph.propagate_resize();
  EXPECT_THAT(graph.sizes_of(features), ElementsAre(3, 4, 6, 4));
  EXPECT_THAT(graph.dump(), HasSubstr("input 'image'"));
  EXPECT_THAT(graph.dump(), HasSubstr("= aten.split.Tensor(%3, 3, dim=1)  # head"));
  EXPECT_TRUE(graph.supports_operator("aten.relu.default"));
  EXPECT_FALSE(graph.supports_operator("aten.no_such.default"));
  EXPECT_FALSE(graph.options().device.has_value());
}

TEST(Values, ServeAsArguments) {
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({2, 2}, kFloat);
  const ValueRef joined =
      graph.add_operator("aten.cat.default", {graph.add_value_list({x, x}), graph.add_scalar(1)});
  const ValueRef sums = graph.add_operator("aten.sum.dim_IntList",
                                           {joined, graph.add_scalar_list({1}), graph.add_scalar(false)},
                                           {.keywords = {{"dtype", graph.add_none()}}});
  graph.set_output_tensor(
      graph.add_operator("aten.div.Tensor_mode", {sums, graph.add_scalar(4.0), graph.add_string("floor")}));
  EXPECT_THAT(run(graph, {1, 2, 3, 4}), ElementsAre(1, 3));
}

TEST(Values, ConstantsMayHaveAnyStrides) {
  const auto data = std::make_shared<Floats>(counting(8));
  const std::vector<std::pair<Sizes, Floats>> cases = {{{}, {0, 1, 2, 3, 4, 5}},
                                                       {{1, 2}, {0, 2, 4, 1, 3, 5}},
                                                       {{4, 1}, {0, 1, 2, 4, 5, 6}},
                                                       {{0, 1}, {0, 1, 2, 0, 1, 2}}};
  ComputeGraph graph = make_graph();
  for (const auto& [strides, expected] : cases) {
    graph.set_output_tensor(
        graph.add_tensorref({2, 3}, kFloat, {std::as_bytes(std::span(*data)), data, strides}));
  }
  graph.execute();
  for (std::size_t index = 0; index < cases.size(); ++index) {
    EXPECT_EQ(graph.read_staging<float>(graph.outputs()[index].staging), cases[index].second);
  }
}

TEST(Values, AnInputMayBeChannelsLast) {
  ComputeGraph graph = make_graph();
  graph.set_output_tensor(graph.add_input_tensor({1, 2, 1, 3}, kFloat, {.dim_order = {0, 2, 3, 1}}));
  EXPECT_THAT(run(graph, counting(6)), ElementsAre(0, 2, 4, 1, 3, 5));
}

TEST(Values, EmptyTensorsAndScalarOutputsSubmitNothing) {
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({0, 4}, kFloat);
  graph.set_output_tensor(graph.add_operator("aten.relu.default", {x}));
  graph.set_val_as_output(graph.add_operator("aten.sym_size.int", {x, 1}));
  EXPECT_THAT(run(graph, {}), testing::IsEmpty());
  EXPECT_EQ(graph.get_int(graph.outputs()[1]), 4);
  EXPECT_EQ(graph.stats().submits, 0);
  EXPECT_THAT(run(graph, {1, 4}, {-1, 1, -2, 2}), ElementsAre(0, 1, 0, 2));
}

}  // namespace pumice::test
