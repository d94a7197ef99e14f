#include "gpu/faults.h"
#include "runtime/command_split.h"
#include "runtime/support.h"

namespace pumice::test {
namespace {

/// Negates its input `length` times, each in a dispatch of its own.
ComputeGraph negation_chain(int length, GraphOptions options) {
  ComputeGraph graph = make_graph(std::move(options));
  ValueRef value = graph.add_input_tensor({2}, kFloat);
  for (int step = 0; step < length; ++step) {
    const ValueRef next = graph.add_tensor_like(value);
    graph.add_custom_node(map_node(graph, value, next, "-x[i]"));
    value = next;
  }
  graph.set_output_tensor(value);
  return graph;
}

ComputeGraph small_layer(GraphOptions options) {
  ComputeGraph graph = make_graph(std::move(options));
  const IOValueRef x = graph.add_input_tensor({1, 2}, kFloat);
  const ValueRef product =
      graph.add_operator("aten.linear.default",
                         {x, graph.add_tensorref({2, 2}, kFloat, Floats{1, 2, -3, -4})}, {.source = "layer"});
  graph.set_output_tensor(graph.add_operator("aten.relu.default", {product}));
  return graph;
}

}  // namespace

TEST(Execution, IsSplitByThresholdsAndByWork) {
  struct Case {
    int first, later, cap;
    double flops;
    std::vector<std::size_t> ends;
  };
  const std::vector<Case> cases = {{0, 0, 0, 1e6, {10}},         {2, 3, 0, 0, {2, 5, 8, 10}},
                                   {2, 3, 3, 0, {2, 6, 10}},     {2, 3, 1, 0, {10}},
                                   {0, 4, 0, 0, {4, 8, 10}},     {20, 3, 2, 0, {10}},
                                   {0, 0, 0, 4.5e9, {4, 8, 10}}, {0, 0, 1, 4.5e9, {4, 8, 10}}};
  for (const Case& each : cases) {
    const std::vector<runtime::Work> dispatches(10, {.flops = each.flops});
    const GraphOptions options = {.execute_initial_threshold_node_count = each.first,
                                  .execute_threshold_node_count = each.later,
                                  .execute_max_cmds = each.cap};
    EXPECT_EQ(runtime::split_into_commands(dispatches, options, Capabilities{}), each.ends);
  }
}

TEST(Execution, IsSplitForTheLargestSizesOfItsPlan) {
  const auto command_buffers = [](std::int64_t most_rows) {
    ComputeGraph graph = make_graph();
    ValueRef x =
        graph.add_input_tensor({2, 1024}, kFloat, {.dynamic_dims = {0}, .max_sizes = {most_rows, 1024}});
    const ValueRef weight = graph.add_tensorref({1024, 1024}, kFloat, Floats(1 << 20));
    for (int layer = 0; layer < 8; ++layer) x = graph.add_operator("aten.linear.default", {x, weight});
    graph.set_output_tensor(x);
    graph.prepare();
    return graph.stats().command_buffers;
  };
  EXPECT_EQ(command_buffers(4), 1);
  EXPECT_GT(command_buffers(30000), 1);
}

TEST(Execution, SeveralCommandBuffersAreReplayedWithOneWait) {
  ComputeGraph graph =
      negation_chain(7, {.execute_initial_threshold_node_count = 1, .execute_threshold_node_count = 2});
  EXPECT_THAT(run(graph, {1, 2}), ElementsAre(-1, -2));
  EXPECT_THAT(run(graph, {3, 4}), ElementsAre(-3, -4));
  const GraphStats stats = graph.stats();
  EXPECT_EQ(stats.command_buffers, 1 + stats.dispatches / 2);
  EXPECT_EQ(stats.submits, 2 * stats.command_buffers);
  EXPECT_EQ(stats.barriers, stats.dispatches - 1);
  EXPECT_EQ(stats.waits, 2);
  EXPECT_EQ(stats.recordings, 1);
}

TEST(Execution, ProfilesAndDumpsNameTheSourcesOfFusedKernels) {
  ComputeGraph graph = small_layer({});
  graph.copy_into_staging(graph.inputs()[0], Floats{1, 1});
  const PlanInfo info = graph.profile();
  EXPECT_THAT(graph.read_staging<float>(graph.outputs()[0]), near({3, 0}));
  const DispatchInfo& last = info.dispatches.back();
  EXPECT_THAT(last.sources, testing::IsSupersetOf({"aten.linear.default (layer)", "aten.relu.default"}));
  EXPECT_GT(last.duration_us, 0);
  EXPECT_GT(last.bytes, 0);
  EXPECT_EQ(info.tensors.at(static_cast<std::size_t>(last.writes.at(0))).role, PlannedTensor::Role::Output);
  EXPECT_THAT(graph.dump_optimized(), HasSubstr(" = " + last.name + "("));

  ComputeGraph plain = small_layer({.optimize = false});
  EXPECT_THAT(run(plain, {1, 1}), near({3, 0}));
  EXPECT_GT(plain.stats().dispatches, graph.stats().dispatches);
}

TEST(Execution, AnInterruptedLoadCanBeResumed) {
  for (const std::string_view stage : {"compiling", "loading"}) {
    bool stop = true;
    ComputeGraph graph = small_layer(
        {.on_progress = [&](const Progress& progress) { return !stop || progress.stage != stage; }});
    EXPECT_THAT([&] { graph.prepack(); }, fails_with(std::string(stage), ErrorKind::Interrupted));
    stop = false;
    EXPECT_THAT(run(graph, {1, 1}), near({3, 0}));
  }
}

TEST(Execution, APipelineThatFailsIsReplacedByASimplerOne) {
  const Device device{DeviceOptions{}};
  ComputeGraph graph = small_layer({.device = device});
  gpu::inject_fault(device, gpu::Fault::Pipeline, 0);
  EXPECT_THAT(run(graph, {1, 1}), near({3, 0}));
  EXPECT_FALSE(gpu::cancel_fault(device));
  EXPECT_EQ(graph.stats().plans, 2);
}

TEST(Execution, EachFailedAllocationAndSubmissionIsReportedAndLeaksNothing) {
  const Device device{DeviceOptions{}};
  ComputeGraph holds_the_pipelines = small_layer({.device = device});
  run(holds_the_pipelines, {1, 1});
  const DeviceUsage before = device.usage();
  for (const gpu::Fault fault : {gpu::Fault::Allocation, gpu::Fault::Submission}) {
    bool happened = true;
    for (int skipped = 0; happened; ++skipped) {
      SCOPED_TRACE(skipped);
      ComputeGraph graph = small_layer({.device = device});
      gpu::inject_fault(device, fault, skipped);
      std::optional<ErrorKind> reported;
      try {
        run(graph, {1, 1});
      } catch (const Error& error) {
        reported = error.kind();
      }
      happened = !gpu::cancel_fault(device);
      EXPECT_EQ(reported, happened ? std::optional(ErrorKind::OutOfMemory) : std::nullopt);
      EXPECT_THAT(run(graph, {1, 1}), near({3, 0}));
    }
  }
  EXPECT_EQ(device.usage().allocated_bytes, before.allocated_bytes);
  EXPECT_EQ(device.usage().live_objects, before.live_objects);
}

TEST(Execution, ALostDeviceIsAnErrorAndANewOneWorks) {
  const Device device{DeviceOptions{}};
  ComputeGraph graph = small_layer({.device = device});
  run(graph, {1, 1});
  gpu::inject_fault(device, gpu::Fault::DeviceLoss, 0);
  for (int turn = 0; turn < 2; ++turn)
    EXPECT_THAT([&] { graph.execute(); }, fails_with("execute", ErrorKind::DeviceLost));
  ComputeGraph again = small_layer({});
  EXPECT_THAT(run(again, {1, 1}), near({3, 0}));
}

}  // namespace pumice::test
