#include "runtime/support.h"

namespace pumice::test {

TEST(Views, TransposeAndCloneMoveNoDataAndFollowResizes) {
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({2, 3}, kFloat, {.dynamic_dims = {0}});
  const ValueRef transposed = graph.add_tensor_view(x);
  const ValueRef clone = graph.add_tensor_view(x);
  graph.virtual_transpose(transposed, 0, -1);
  graph.virtual_clone(clone, transposed);
  graph.set_output_tensor(graph.add_operator("aten.add.Tensor", {transposed, clone}));
  EXPECT_TRUE(graph.is_view_of(clone, x));
  EXPECT_FALSE(graph.is_view_of(x, clone));
  EXPECT_THAT(run(graph, counting(6)), ElementsAre(0, 6, 2, 8, 4, 10));
  EXPECT_THAT(run(graph, {3, 3}, counting(9)), ElementsAre(0, 6, 12, 2, 8, 14, 4, 10, 16));
  EXPECT_EQ(graph.stats().dispatches, 1);
}

TEST(Views, HaveTheirOwnSizesOrderAndOffset) {
  ComputeGraph graph = make_graph();
  graph.set_output_tensor(graph.add_tensor_view(graph.add_input_tensor({3, 3}, kFloat), {2, 3}, {1, 0}, 2));
  EXPECT_THAT(run(graph, counting(9)), ElementsAre(2, 4, 6, 3, 5, 7));
}

TEST(Views, AWriteThroughOneShowsInTheOthers) {
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({2, 3}, kFloat);
  const ValueRef middle = graph.add_tensor_view(x, {2}, {}, 2);
  const ValueRef flat = graph.add_tensor_view(x, {6});
  const ValueRef before = graph.add_operator("aten.clone.default", {flat});
  graph.add_custom_node(map_node(graph, graph.add_tensorref({2}, kFloat, Floats{1, 2}), middle, "-x[i]"));
  graph.set_output_tensor(graph.add_operator("aten.cat.default", {{before, flat}}));
  EXPECT_TRUE(graph.is_mutated(x));
  EXPECT_THAT(run(graph, counting(6)), ElementsAre(0, 1, 2, 3, 4, 5, 0, 1, -1, -2, 4, 5));
}

TEST(Views, OperatorsInPlaceWriteThroughTheViewsOfOperators) {
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({2, 3}, kFloat);
  const ValueRef row = graph.add_operator("aten.select.int", {x, 0, 1});
  const ValueRef copied_row = graph.add_operator("aten.select_copy.int", {x, 0, 1});
  const ValueRef column = graph.add_operator("aten.select.int", {x, 1, 2});
  graph.add_operator("aten.mul_.Scalar", {graph.add_operator("aten.add_.Scalar", {column, 1}), 10});
  graph.set_output_tensor(graph.add_operator(
      "aten.cat.default", {{graph.add_operator("aten.view.default", {x, {6}}), row, copied_row}}));
  EXPECT_THAT(run(graph, counting(6)), ElementsAre(0, 1, 30, 3, 4, 60, 3, 4, 60, 3, 4, 5));
}

TEST(Views, AssignConvertsBroadcastsAndLeavesEarlierResultsAlone) {
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({2}, kFloat);
  const ValueRef earlier = graph.add_operator("aten.view.default", {x, {2}});
  graph.assign(x, graph.add_tensorref({}, DType::Int32, std::vector{7}));
  graph.set_output_tensor(graph.add_operator("aten.cat.default", {{earlier, x}}));
  EXPECT_THAT(run(graph, {1, 2}), ElementsAre(1, 2, 7, 7));
}

}  // namespace pumice::test
