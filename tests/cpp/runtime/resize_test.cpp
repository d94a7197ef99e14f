#include "runtime/support.h"

namespace pumice::test {
namespace {

/// The mean over rows: wrong if any size is frozen at its bound.
ComputeGraph column_means(const Sizes& sizes, const TensorOptions& input, GraphOptions options = {}) {
  ComputeGraph graph = make_graph(std::move(options));
  graph.set_output_tensor(
      graph.add_operator("aten.mean.dim", {graph.add_input_tensor(sizes, kFloat, input), {0}}));
  return graph;
}

void expect_means(ComputeGraph& graph, std::int64_t rows) {
  const auto first = static_cast<float>(rows - 1);
  EXPECT_THAT(run(graph, {rows, 2}, counting(rows * 2)), near({first, first + 1}, 1e-3F)) << rows << " rows";
}

void expect_no_new_work(const GraphStats& after, const GraphStats& before) {
  EXPECT_EQ(after.plans, before.plans);
  EXPECT_EQ(after.pipelines, before.pipelines);
  EXPECT_EQ(after.recordings, before.recordings);
  EXPECT_EQ(after.allocations, before.allocations);
}

}  // namespace

TEST(Resize, OnePlanAndOneRecordingServeEveryLengthUpToTheBound) {
  ComputeGraph graph = column_means({5, 2}, {.dynamic_dims = {0}, .max_sizes = {64, 2}});
  expect_means(graph, 5);
  const GraphStats before = graph.stats();
  for (const std::int64_t rows : {64, 2, 7, 33, 5}) expect_means(graph, rows);
  expect_no_new_work(graph.stats(), before);
}

TEST(Resize, PlansGrowOnDemandAndAReturnToAnEarlierShapeIsFree) {
  ComputeGraph graph = column_means({3, 2}, {});
  const std::vector<std::int64_t> lengths = {3, 20, 1, 300, 17, 290};
  for (const std::int64_t rows : lengths) expect_means(graph, rows);
  const GraphStats before = graph.stats();
  EXPECT_EQ(before.plans, 4);
  for (const std::int64_t rows : lengths) expect_means(graph, rows);
  expect_no_new_work(graph.stats(), before);
}

TEST(Resize, TheLeastRecentlyUsedPlanIsDropped) {
  ComputeGraph graph = column_means({3, 2}, {}, {.max_plans = 2});
  for (const std::int64_t rows : {3, 1, 3, 20, 3}) expect_means(graph, rows);
  EXPECT_EQ(graph.stats().plans, 3);
  expect_means(graph, 1);
  EXPECT_EQ(graph.stats().plans, 4);
}

TEST(Resize, SizesThatWereEqualByChanceMayDiffer) {
  ComputeGraph graph = column_means({2, 2}, {.dynamic_dims = {0, 1}});
  for (const std::int64_t rows : {2, 5, 2}) expect_means(graph, rows);
}

TEST(Resize, ASymIntChangeRecordsNothing) {
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({16}, kFloat);
  const ValueRef start = graph.add_symint(1, {.name = "start", .min = 0, .max = 13});
  const ValueRef end = graph.add_operator("add", {start, 3});
  graph.set_output_tensor(graph.add_operator("aten.slice.Tensor", {x, 0, start, end}));
  EXPECT_THAT(run(graph, counting(16)), ElementsAre(1, 2, 3));
  const GraphStats before = graph.stats();
  for (const int value : {9, 0, 13}) {
    graph.set_symint(start, value);
    EXPECT_EQ(run(graph, counting(16)), counting(3, static_cast<float>(value)));
    EXPECT_EQ(graph.read_symint(end), value + 3);
  }
  expect_no_new_work(graph.stats(), before);
  EXPECT_THAT([&] { graph.set_symint(start, 14); }, fails_with("14 is outside the bounds of start, 0 to 13"));
}

TEST(Resize, ABoundedSymIntThatIsASizeNeedsOnePlan) {
  ComputeGraph graph = make_graph();
  const ValueRef length = graph.add_symint(2, {.max = 500});
  const ValueRef ones = graph.set_output_tensor(graph.add_operator("aten.ones.default", {{length}}));
  for (const std::size_t value : {2, 500, 37}) {
    graph.set_symint(length, static_cast<std::int64_t>(value));
    graph.execute();
    EXPECT_EQ(graph.read_staging<float>(ones), Floats(value, 1));
  }
  EXPECT_EQ(graph.stats().recordings, 1);
}

TEST(Resize, SizesMayDependOnTheDataOfAnInput) {
  ComputeGraph graph = make_graph();
  const IOValueRef length = graph.add_input_tensor({1}, DType::Int64, {.example_values = {3}});
  const ValueRef item = graph.add_operator("aten._local_scalar_dense.default", {length});
  const ValueRef table = graph.add_tensorref({8}, kFloat, counting(8));
  const ValueRef output =
      graph.set_output_tensor(graph.add_operator("aten.slice.Tensor", {table, 0, 0, item}));
  EXPECT_THAT(graph.sizes_of(output), ElementsAre(3));
  for (const std::int64_t value : {4, 2, 7}) {
    graph.copy_into_staging(length, std::vector{value});
    graph.execute();
    EXPECT_EQ(graph.read_staging<float>(output), counting(value));
  }
  EXPECT_EQ(graph.stats().recordings, 1);
}

TEST(Resize, OnlyNodesWhoseArgumentsChangedAreResized) {
  ComputeGraph graph = make_graph();
  std::array<int, 2> calls = {0, 0};
  for (int& count : calls) {
    const IOValueRef x =
        graph.add_input_tensor({3 + std::ssize(graph.inputs())}, kFloat, {.dynamic_dims = {0}});
    graph.add_resize_node([&count](ComputeGraph&) { ++count; }, {x});
    graph.set_output_tensor(x);
  }
  graph.prepare();
  EXPECT_THAT(calls, ElementsAre(1, 1));
  graph.resize_input(1, {6});
  graph.propagate_resize();
  graph.propagate_resize();
  EXPECT_THAT(calls, ElementsAre(1, 2));
}

TEST(Resize, ANodeMayResizeAViewAndSetASymInt) {
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({12}, kFloat, {.dynamic_dims = {0}});
  const ValueRef pairs = graph.add_tensor_view(x);
  const ValueRef rows = graph.add_symint(0);
  graph.add_resize_node(
      [=](ComputeGraph& resized) {
        resized.set_symint(rows, resized.size_at(0, x) / 2);
        resized.virtual_resize(pairs, {resized.read_symint(rows), 2});
      },
      {x, pairs, rows});
  const ValueRef sums = graph.add_operator("aten.sum.dim_IntList", {pairs, {1}});
  graph.set_output_tensor(graph.add_operator("aten.add.Scalar", {sums, rows}));
  ComputeGraph moved = std::move(graph);
  EXPECT_THAT(run(moved, counting(12)), ElementsAre(7, 11, 15, 19, 23, 27));
  EXPECT_THAT(run(moved, {7}, counting(7)), ElementsAre(4, 8, 12));
  EXPECT_EQ(moved.read_symint(rows), 3);
  EXPECT_EQ(moved.stats().recordings, 1);
}

}  // namespace pumice::test
