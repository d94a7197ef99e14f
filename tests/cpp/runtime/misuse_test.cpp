#include "runtime/support.h"

namespace pumice::test {
namespace {

struct Misuse {
  std::string message;
  std::function<void(ComputeGraph&, IOValueRef)> call;
  ErrorKind kind = ErrorKind::InvalidArgument;
};

const TensorOptions kUpToFourRows = {.name = "x", .dynamic_dims = {0}, .max_sizes = {4, kUnbounded}};

void add_doubling(ComputeGraph& graph, ValueRef x) {
  graph.set_output_tensor(
      graph.add_operator("aten.mul.Tensor", {x, graph.add_tensorref({3}, kFloat, Floats{2, 2, 2})}));
}

void expect_failure(const Misuse& misuse, ComputeGraph& graph, IOValueRef x) {
  EXPECT_THAT([&] { misuse.call(graph, x); }, fails_with(misuse.message, misuse.kind));
}

}  // namespace

TEST(Misuse, WhileBuildingLeavesTheGraphUsable) {
  using Graph = ComputeGraph;
  const std::vector<Misuse> cases = {
      {"get_int: expected an integer, but got input 'x'", [](Graph& g, auto x) { g.get_int(x); }},
      {"sizes_of: expected a tensor, but got Double", [](Graph& g, auto) { g.sizes_of(g.add_scalar(1.0)); }},
      {"sizes_of: expected a tensor, but got None", [](Graph& g, auto) { g.sizes_of({}); }},
      {"dtype_of: %9999 is not a value of this graph", [](Graph& g, auto) { g.dtype_of({9999}); }},
      {"size_at: there is no dimension 2", [](Graph& g, auto x) { g.size_at(2, x); }},
      {"add_scalar: expected a scalar", [](Graph& g, auto) { g.add_scalar("text"); }},
      {"add_scalar_list: expected a list of scalars of one type",
       [](Graph& g, auto) { g.add_scalar_list({1, 2.0}); }},
      {"add_tensor: sizes [-1] include a negative one", [](Graph& g, auto) { g.add_tensor({-1}, kFloat); }},
      {"past the limit", [](Graph& g, auto) { g.add_tensor({1LL << 40, 1LL << 40}, kFloat); },
       ErrorKind::Unsupported},
      {"add_value_list: a list is past the limit",
       [](Graph& g, IOValueRef x) {
         for (ValueRef list = x;;) list = g.add_value_list({list, list});
       },
       ErrorKind::Unsupported},
      {"add_tensorref: float32 [3] takes 12 bytes, but the data has 8",
       [](Graph& g, auto) { g.add_tensorref({3}, kFloat, Floats(2)); }},
      {"aten.no_such.default", [](Graph& g, auto x) { g.add_operator("aten.no_such.default", {x}); },
       ErrorKind::Unsupported},
      {"add_operator: aten.mm.default", [](Graph& g, auto x) { g.add_operator("aten.mm.default", {x, x}); }},
      {"no node has written it", [](Graph& g, auto) { g.set_output_tensor(g.add_tensor({1}, kFloat)); }},
      {"set_input_tensor: input 'x' already has a value", [](Graph& g, auto x) { g.set_input_tensor(x); }},
      {"virtual_transpose: expected a view", [](Graph& g, auto x) { g.virtual_transpose(x, 0, 1); }},
      {"add_tensor_view: a view of sizes [4] at offset 3 reaches past",
       [](Graph& g, auto x) { g.add_tensor_view(x, {4}, {}, 3); }},
      {"a packed int8 layout cannot hold float32",
       [](Graph& g, auto) {
         g.add_input_tensor({4}, kFloat, {.format = {.layout = MemoryLayout::PackedInt8_4W}});
       }},
      {"undeclared",
       [](Graph& g, auto x) { g.add_custom_node(map_node(g, x, g.add_tensor_like(x), "no_such_name")); }},
      {"binding 2",
       [](Graph& g, auto x) {
         CustomNode node = map_node(g, x, g.add_tensor_like(x), "x[i]");
         node.params.clear();
         g.add_custom_node(node);
       }},
      {"is not among the node's args or resize_args",
       [](Graph& g, auto x) { g.add_resize_node([x](Graph& inner) { inner.sizes_of(x); }, {}); }},
      {"a resize function cannot add to the graph",
       [](Graph& g, auto x) { g.add_resize_node([](Graph& inner) { inner.add_none(); }, {x}); }},
      {"input 'x' cannot be resized here",
       [](Graph& g, IOValueRef x) {
         g.add_resize_node([x](Graph& inner) { inner.virtual_resize(x, {1, 3}); }, {x});
       }},
  };
  for (const Misuse& misuse : cases) {
    SCOPED_TRACE(misuse.message);
    ComputeGraph graph = make_graph();
    const IOValueRef x = graph.add_input_tensor({2, 3}, kFloat, kUpToFourRows);
    expect_failure(misuse, graph, x);
    add_doubling(graph, x);
    EXPECT_THAT(run(graph, counting(6)), ElementsAre(0, 2, 4, 6, 8, 10));
  }
}

TEST(Misuse, WhileRunningLeavesTheGraphUsable) {
  using Graph = ComputeGraph;
  const std::vector<Misuse> cases = {
      {"copy_from_staging: there is no result",
       [](Graph& g, auto) { g.read_staging<float>(g.outputs()[0].staging); }},
      {"add_operator: the graph has been prepared",
       [](Graph& g, auto x) { g.add_operator("aten.relu.default", {x}); }},
      {"resize_input: input 'x' cannot take sizes [5, 3]: dimension 0 is 5, above its bound of 4",
       [](Graph& g, auto) { g.resize_input(0, {5, 3}); }},
      {"it has 2 dimensions", [](Graph& g, auto) { g.resize_input(0, {6}); }},
      {"there is no input 1", [](Graph& g, auto) { g.resize_input(1, {2, 3}); }},
      {"propagate_resize: with input 'x' of sizes [2, 5] (dimension 1 was 3)",
       [](Graph& g, auto) {
         g.resize_input(0, {2, 5});
         g.propagate_resize();
       }},
      {"execute: input 'x' has no data for sizes [3, 3]",
       [](Graph& g, auto) {
         g.resize_input(0, {3, 3});
         g.execute();
       }},
      {"copy_into_staging: input 'x' is float32 [2, 3] and takes 24 bytes, but the data has 20",
       [](Graph& g, auto x) { g.copy_into_staging(x, Floats(5)); }},
      {"read_staging: the tensor is float32, but the elements are float64",
       [](Graph& g, auto) { g.read_staging<double>(g.outputs()[0].staging); }},
      {"copy_into_staging: the tensor is float32, but the elements are int32",
       [](Graph& g, auto x) { g.copy_into_staging(x, std::vector<int>(6)); }},
      {"belongs to an output",
       [](Graph& g, auto) { g.copy_into_staging(g.outputs()[0].staging, Floats(6)); }},
      {"set_symint: expected a SymInt", [](Graph& g, auto x) { g.set_symint(x, 1); }},
      {"virtual_resize: expected an input tensor",
       [](Graph& g, auto) { g.virtual_resize(g.outputs()[0], {1, 3}); }},
      {"a run is in flight",
       [](Graph& g, auto x) {
         g.submit();
         g.copy_into_staging(x, Floats(6));
       }},
  };
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({2, 3}, kFloat, kUpToFourRows);
  add_doubling(graph, x);
  graph.prepack();
  for (const Misuse& misuse : cases) {
    SCOPED_TRACE(misuse.message);
    expect_failure(misuse, graph, x);
    graph.wait();
    EXPECT_THAT(run(graph, {2, 3}, counting(6)), ElementsAre(0, 2, 4, 6, 8, 10));
  }
  EXPECT_EQ(graph.stats().plans, 1);
}

TEST(Misuse, AnIndexOutOfRangeFailsOneRun) {
  ComputeGraph graph = make_graph();
  const IOValueRef rows = graph.add_input_tensor({2}, DType::Int32);
  const ValueRef table = graph.add_tensorref({3, 2}, kFloat, counting(6));
  const ValueRef output =
      graph.set_output_tensor(graph.add_operator("aten.embedding.default", {table, rows}));
  graph.copy_into_staging(rows, std::vector<int>{0, 3});
  EXPECT_THAT([&] { graph.execute(); },
              fails_with("index 3 is out of range for a dimension of size 3", ErrorKind::IndexOutOfRange));
  EXPECT_THAT([&] { graph.read_staging<float>(output); }, fails_with("there is no result"));
  graph.copy_into_staging(rows, std::vector<int>{2, 0});
  graph.execute();
  EXPECT_THAT(graph.read_staging<float>(output), ElementsAre(4, 5, 0, 1));
}

}  // namespace pumice::test
