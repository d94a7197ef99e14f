#include <cstring>
#include <thread>

#include "runtime/support.h"

namespace pumice::test {
namespace {

constexpr std::int64_t kFeatures = 32;

ConstantData shared_floats(std::int64_t count, std::uint32_t seed) {
  const auto values = std::make_shared<const Floats>(random_floats(count, seed));
  return {std::as_bytes(std::span(*values)), values};
}

ComputeGraph linear_graph(const ConstantData& weight, GraphOptions options) {
  ComputeGraph graph = make_graph(std::move(options));
  const IOValueRef x = graph.add_input_tensor({2, kFeatures}, kFloat);
  graph.set_output_tensor(graph.add_operator(
      "aten.linear.default", {x, graph.add_tensorref({kFeatures, kFeatures}, kFloat, weight)}));
  return graph;
}

void expect_linear(ComputeGraph& graph, std::uint32_t weight_seed) {
  const Floats x = random_floats(2 * kFeatures, 99);
  EXPECT_THAT(run(graph, x), near(linear(x, random_floats(kFeatures * kFeatures, weight_seed), kFeatures)));
}

}  // namespace

TEST(Memory, TemporariesAndSharedObjectsRecycleMemory) {
  constexpr std::int64_t kElements = 4096;
  for (const bool shared_objects : {false, true}) {
    ComputeGraph graph = make_graph();
    ValueRef value = graph.add_input_tensor({kElements}, kFloat);
    for (int step = 0; step < 12; ++step) {
      const TmpTensor next(graph, {kElements}, kFloat, {.shared_object = shared_objects ? step % 2 : -1});
      graph.add_custom_node(map_node(graph, value, next, "x[i] + 1"));
      value = next;
    }
    graph.set_output_tensor(value);
    EXPECT_EQ(run(graph, counting(kElements)), counting(kElements, 12.0F));
    EXPECT_LE(graph.plan_info().activation_bytes, 2 * kElements * 4);
  }
}

TEST(Memory, TexturesAreRecycledToo) {
  ComputeGraph graph = make_graph({.optimize = false, .format = {StorageType::Texture3D}});
  ValueRef value = graph.add_input_tensor({4, 8, 8}, kFloat);
  for (int step = 0; step < 12; ++step) value = graph.add_operator("aten.add.Scalar", {value, 1});
  graph.set_output_tensor(value);
  EXPECT_EQ(run(graph, counting(256)), counting(256, 12.0F));
  EXPECT_EQ(graph.plan_info().activation_bytes, 2 * 256 * 4);
  EXPECT_EQ(graph.stats().activation_bytes, 2 * 256 * 4);
}

TEST(Memory, InputsOutputsAndStateMayBeLargerThanABinding) {
  ComputeGraph graph = make_graph({.device = Device::shared({.tier = Tier::Minimum})});
  const std::int64_t count = graph.device().capabilities().max_binding_bytes / 4 + 1000;
  const DeviceTensor state({count}, DType::Int32);
  const IOValueRef x = graph.add_input_tensor({count}, DType::Int32);
  const ValueRef output =
      graph.set_output_tensor(graph.add_operator("aten.add_.Tensor", {graph.add_tensor(state), x}));
  const std::span<std::byte> input = graph.staging_memory(x);
  std::iota(reinterpret_cast<int*>(input.data()), reinterpret_cast<int*>(input.data()) + count, 0);
  graph.execute();
  EXPECT_EQ(std::memcmp(graph.staging_memory(output).data(), input.data(), input.size()), 0);
  std::vector<std::byte> kept(input.size());
  state.read(kept);
  EXPECT_EQ(std::memcmp(kept.data(), input.data(), input.size()), 0);
}

TEST(Memory, ReadingATensorAfterItsSharedObjectIsReusedIsAnError) {
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({2}, kFloat, {.name = "x", .shared_object = 0});
  graph.assign(graph.add_tensor({2}, kFloat, {.name = "y", .shared_object = 0}), x);
  EXPECT_THAT([&] { graph.set_output_tensor(x); },
              fails_with("input 'x' is read after tensor 'y' has taken over"));
}

TEST(Memory, ASteadyRunAllocatesAndRecordsNothing) {
  ComputeGraph graph = linear_graph(shared_floats(kFeatures * kFeatures, 1), {});
  graph.prepack();
  const DeviceUsage loaded = graph.device().usage();
  expect_linear(graph, 1);
  const DeviceUsage before = graph.device().usage();
  EXPECT_EQ(before.pipelines_created, loaded.pipelines_created);
  for (int turn = 0; turn < 3; ++turn) expect_linear(graph, 1);
  const DeviceUsage after = graph.device().usage();
  EXPECT_EQ(after.allocations, loaded.allocations);
  EXPECT_EQ(after.recordings, before.recordings);
  EXPECT_EQ(after.submissions - before.submissions, 3);
  EXPECT_EQ(after.waits - before.waits, 3);
}

TEST(Memory, LargeInputsAndOutputsAreCopiedWhole) {
  constexpr std::int64_t kElements = (1 << 20) + 3;
  ComputeGraph graph = make_graph();
  graph.set_output_tensor(graph.add_input_tensor({kElements}, kFloat));
  for (const float first : {0.0F, 7.0F})
    EXPECT_TRUE(run(graph, counting(kElements, first)) == counting(kElements, first));
}

class BorrowedOutput : public testing::Test {
 protected:
  static constexpr std::int64_t kElements = 50001;

  void SetUp() override {
    graph_->set_output_tensor(
        graph_->add_operator("aten.add.Scalar", {graph_->add_input_tensor({kElements}, kFloat), 1}));
    if (!run_and_borrow(0)) GTEST_SKIP() << "the device cannot write to ordinary memory";
  }

  /// The output counts from `first`.
  std::shared_ptr<std::byte> run_and_borrow(float first) {
    EXPECT_TRUE(run(*graph_, counting(kElements, first - 1)) == counting(kElements, first));
    return graph_->borrow_staging(graph_->outputs()[0].staging);
  }

  static bool counts_from(const std::shared_ptr<std::byte>& loan, float first) {
    return loan && std::ranges::equal(std::span(reinterpret_cast<const float*>(loan.get()), kElements),
                                      counting(kElements, first));
  }

  std::unique_ptr<ComputeGraph> graph_ = std::make_unique<ComputeGraph>(make_graph());
};

TEST_F(BorrowedOutput, OutlivesLaterRunsAndTheGraph) {
  const std::shared_ptr<std::byte> first = run_and_borrow(10);
  const std::shared_ptr<std::byte> second = run_and_borrow(20);
  EXPECT_EQ(run_and_borrow(30), nullptr);
  graph_.reset();
  EXPECT_TRUE(counts_from(first, 10));
  EXPECT_TRUE(counts_from(second, 20));
}

TEST_F(BorrowedOutput, ALoopThatHoldsItsLastResultAllocatesAndRecordsNothing) {
  std::shared_ptr<std::byte> last = run_and_borrow(0);
  last = run_and_borrow(1);
  const DeviceUsage before = graph_->device().usage();
  for (const float first : {2.0F, 3.0F, 4.0F}) {
    last = run_and_borrow(first);
    EXPECT_TRUE(counts_from(last, first));
  }
  EXPECT_EQ(graph_->device().usage().allocations, before.allocations);
  EXPECT_EQ(graph_->device().usage().recordings, before.recordings);
}

TEST(Prepack, StagingStaysWithinTwoBatches) {
  constexpr std::int64_t kBytes = kFeatures * kFeatures * 4;
  ConstantData weight = shared_floats(kFeatures * kFeatures, 2);
  std::size_t uploaded = 0;
  weight.on_uploaded = [&](std::span<const std::byte> part) { uploaded += part.size(); };
  ComputeGraph graph =
      linear_graph(weight, {.prepack_initial_threshold_nbytes = 256, .prepack_threshold_nbytes = 1024});
  expect_linear(graph, 2);
  EXPECT_EQ(uploaded, kBytes);
  EXPECT_EQ(graph.stats().prepack_batches, 5);
  EXPECT_LE(graph.stats().peak_prepack_staging_bytes, 2 * 1024);
}

TEST(Prepack, AConstantMayBePackedInTwoWays) {
  ComputeGraph graph = make_graph();
  const IOValueRef x = graph.add_input_tensor({1, 2}, kFloat);
  const ValueRef weight = graph.add_tensorref({2, 2}, kFloat, Floats{1, 2, 3, 4});
  const ValueRef products =
      graph.add_operator("aten.cat.default", {{graph.add_operator("aten.linear.default", {x, weight}),
                                               graph.add_operator("aten.mm.default", {x, weight})}});
  graph.set_output_tensor(graph.add_operator("aten.add.Tensor", {products, weight}));
  EXPECT_THAT(run(graph, {1, 10}), near({22, 45, 34, 46}));
}

TEST(Prepack, GraphsWithOneStoreShareWeightsUntilTheLastIsGone) {
  const WeightStore store;
  const ConstantData weight = shared_floats(kFeatures * kFeatures, 3);
  std::optional<ComputeGraph> first = linear_graph(weight, {.weights = store});
  std::optional<ComputeGraph> second = linear_graph(weight, {.weights = store});
  std::thread other([&] { expect_linear(*second, 3); });
  expect_linear(*first, 3);
  other.join();
  EXPECT_EQ(first->stats().prepack_batches + second->stats().prepack_batches, 1);
  EXPECT_GE(store.device_bytes(), kFeatures * kFeatures * 4);
  EXPECT_EQ(store.device_bytes(), first->stats().weight_bytes);
  first.reset();
  expect_linear(*second, 3);
  second.reset();
  EXPECT_EQ(store.device_bytes(), 0);
}

TEST(Prepack, OtherDataIsNotMistakenForStoredWeights) {
  const WeightStore store;
  std::vector<ComputeGraph> graphs;
  for (const std::uint32_t seed : {4, 5}) {
    expect_linear(
        graphs.emplace_back(linear_graph(shared_floats(kFeatures * kFeatures, seed), {.weights = store})),
        seed);
  }
}

}  // namespace pumice::test
