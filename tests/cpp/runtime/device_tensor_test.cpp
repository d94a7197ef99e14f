#include "gpu/commands.h"
#include "pumice/vulkan.h"
#include "runtime/support.h"

namespace pumice::test {
namespace {

/// Adds its input to `total`, and outputs what that held before.
ComputeGraph accumulator(const DeviceTensor& total, GraphOptions options = {}) {
  ComputeGraph graph = make_graph(std::move(options));
  const IOValueRef x = graph.add_input_tensor(total.sizes(), kFloat);
  const ValueRef state = graph.add_tensor(total);
  graph.set_output_tensor(state);
  graph.add_operator("aten.add_.Tensor", {state, x});
  return graph;
}

class Semaphore {
 public:
  explicit Semaphore(const Device& device) : vulkan_(vulkan_handles(device)) {
    VkSemaphoreCreateInfo info{};
    info.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO;
    function<PFN_vkCreateSemaphore>("vkCreateSemaphore")(vulkan_.device, &info, nullptr, &handle_.semaphore);
  }
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;
  ~Semaphore() {
    function<PFN_vkDestroySemaphore>("vkDestroySemaphore")(vulkan_.device, handle_.semaphore, nullptr);
  }

  std::span<const VulkanSemaphore> list() const { return {&handle_, 1}; }

 private:
  template <typename Function>
  Function function(const char* name) const {
    return reinterpret_cast<Function>(vulkan_.get_instance_proc_addr(vulkan_.instance, name));
  }

  VulkanDevice vulkan_;
  VulkanSemaphore handle_;
};

}  // namespace

TEST(DeviceTensor, StateIsSharedByGraphsAndCanBeReset) {
  const Floats initial = {10, 20};
  DeviceTensor total({2}, kFloat, {std::as_bytes(std::span(initial))});
  ComputeGraph first = accumulator(total);
  ComputeGraph second = accumulator(total);
  EXPECT_EQ(read(total), initial);
  EXPECT_THAT(run(first, {1, 2}), ElementsAre(10, 20));
  EXPECT_THAT(run(second, {1, 2}), ElementsAre(11, 22));
  EXPECT_THAT(read(total), ElementsAre(12, 24));
  total.reset();
  EXPECT_THAT(run(first, {1, 2}), ElementsAre(10, 20));
  EXPECT_EQ(first.stats().recordings, 1);
}

TEST(DeviceTensor, AWarmUpRecordsTheRunAndLeavesStateAlone) {
  const DeviceTensor total({2}, kFloat);
  ComputeGraph graph = accumulator(total, {.warm_up = true});
  graph.copy_into_staging(graph.inputs()[0], Floats{5, 5});
  graph.prepack();
  EXPECT_EQ(graph.stats().submits, 1);
  graph.execute();
  EXPECT_THAT(read(total), ElementsAre(5, 5));
}

TEST(DeviceTensor, TwoStatesMaySwap) {
  const DeviceTensor left({2}, kFloat);
  const DeviceTensor right({2}, kFloat);
  write(left, {2}, {1, 2});
  ComputeGraph graph = make_graph();
  const ValueRef a = graph.add_tensor(left);
  const ValueRef b = graph.add_tensor(right);
  const ValueRef old_a = graph.add_operator("aten.clone.default", {a});
  graph.assign(a, b);
  graph.assign(b, old_a);
  graph.execute();
  EXPECT_THAT(read(left), ElementsAre(0, 0));
  EXPECT_THAT(read(right), ElementsAre(1, 2));
}

TEST(DeviceTensor, AWritePastACacheIsAnErrorThatLeavesItIntact) {
  const DeviceTensor cache({3, 2}, kFloat);
  ComputeGraph graph = make_graph();
  const IOValueRef row = graph.add_input_tensor({1, 2}, kFloat);
  const IOValueRef position = graph.add_input_tensor({1}, DType::Int32);
  const ValueRef updated =
      graph.add_operator("aten.index_put_.default", {graph.add_tensor(cache), {position}, row});
  graph.set_output_tensor(graph.add_operator("aten.sum.dim_IntList", {updated, {0}}));
  const auto step = [&](int where) {
    graph.copy_into_staging(position, std::vector{where});
    return run(graph, {1, 2});
  };
  EXPECT_THAT(step(0), ElementsAre(1, 2));
  EXPECT_THAT(step(2), ElementsAre(2, 4));
  EXPECT_THAT([&] { step(3); }, fails_with("index 3", ErrorKind::IndexOutOfRange));
  EXPECT_THAT(read(cache), ElementsAre(1, 2, 0, 0, 1, 2));
}

TEST(DeviceTensor, CarriesValuesOfChangingSizesBetweenGraphs) {
  ComputeGraph producer = make_graph();
  const IOValueRef x = producer.add_input_tensor({2}, kFloat);
  const ValueRef twice =
      producer.set_output_tensor(producer.add_operator("aten.cat.default", {{x, x}}), false);

  ComputeGraph consumer = make_graph();
  const ValueRef y = consumer.set_input_tensor(consumer.add_tensor({4}, kFloat), false);
  consumer.bind_device_tensor(y, producer.device_tensor_of(twice));
  const ValueRef sum = consumer.set_output_tensor(consumer.add_operator("aten.sum.dim_IntList", {y, {0}}));

  for (const int length : {2, 40, 3}) {
    producer.resize_input(0, {length});
    producer.copy_into_staging(x, counting(length));
    producer.submit();
    consumer.execute();
    producer.wait();
    EXPECT_THAT(consumer.read_staging<float>(sum), ElementsAre(length * (length - 1)));
  }
}

TEST(DeviceTensor, BindingsThatAlternateAreRecordedOnceEach) {
  std::array tensors = {DeviceTensor({2}, kFloat), DeviceTensor({2}, kFloat)};
  ComputeGraph graph = make_graph();
  const ValueRef from = graph.add_tensor(tensors[0]);
  const ValueRef to = graph.set_output_tensor(graph.add_operator("aten.add.Scalar", {from, 1}), tensors[1]);
  for (std::size_t turn = 0; turn < 6; ++turn) {
    graph.bind_device_tensor(from, tensors[turn % 2]);
    graph.bind_device_tensor(to, tensors[1 - turn % 2]);
    graph.execute();
  }
  EXPECT_THAT(read(tensors[0]), ElementsAre(6, 6));
  EXPECT_EQ(graph.stats().recordings, 2);
  graph.bind_device_tensor(to, tensors[1]);
  EXPECT_THAT([&] { graph.execute(); }, fails_with("are the same DeviceTensor"));
}

TEST(Interop, RunsOnTheApplicationsDeviceBetweenItsSemaphores) {
  const Device& application = shared_device();
  const gpu::Buffer source(application, 16, gpu::Memory::Upload);
  const gpu::Buffer input(application, 16);
  const gpu::Buffer output(application, 16);
  const gpu::Buffer result(application, 16, gpu::Memory::Readback);
  const Semaphore filled(application);
  const Semaphore computed(application);
  const Floats values = {1, -2, 3, -4};
  std::ranges::copy(std::as_bytes(std::span(values)), source.host().begin());

  const Device adopted = adopt_device(vulkan_handles(application));
  ComputeGraph graph({.device = adopted});
  const ValueRef x = graph.add_tensor(DeviceTensor(adopted, input.handle(), {4}, kFloat));
  graph.set_output_tensor(graph.add_operator("aten.relu.default", {x}),
                          DeviceTensor(adopted, output.handle(), {4}, kFloat));
  EXPECT_THAT([&] { DeviceTensor(adopted, input.handle(), {5}, kFloat); }, fails_with("its buffer has 16"));

  gpu::Commands before(application);
  before.copy(source, input);
  before.finish();
  gpu::Commands after(application);
  after.copy(output, result);
  after.finish();
  gpu::Stream stream(application);
  stream.submit(before, {.signal = filled.list()});
  graph.submit({.wait = filled.list(), .signal = computed.list()});
  stream.submit(after, {.wait = computed.list()});
  stream.wait();
  graph.wait();
  result.invalidate();
  EXPECT_THAT(std::span(reinterpret_cast<const float*>(result.host().data()), 4), ElementsAre(1, 0, 3, 0));
  EXPECT_EQ(graph.stats().dispatches, 1);
}

TEST(Interop, ReadsAndWritesTheApplicationsImages) {
  const Device& device = shared_device();
  const gpu::Image from(device, kFloat, 2, {3, 2, 1});
  const gpu::Image to(device, kFloat, 2, {3, 2, 1});
  const gpu::Buffer host(device, from.size(), gpu::Memory::Readback);
  const std::span texels(reinterpret_cast<float*>(host.host().data()), 24);
  std::ranges::copy(counting(24), texels.begin());
  host.flush();
  gpu::Commands upload(device);
  upload.copy(host, from);
  gpu::run_once(device, upload);

  ComputeGraph graph = make_graph();
  const ValueRef image = graph.add_tensor(DeviceTensor(device, from.handle(), {1, 4, 2, 3}));
  const ValueRef green = graph.set_output_tensor(graph.add_operator("aten.select.int", {image, 1, 1}));
  graph.set_output_tensor(graph.add_operator("aten.neg.default", {image}),
                          DeviceTensor(device, to.handle(), {1, 4, 2, 3}));
  graph.execute();
  EXPECT_THAT(graph.read_staging<float>(green), ElementsAre(1, 5, 9, 13, 17, 21));
  EXPECT_THAT([&] { DeviceTensor(device, from.handle(), {1, 4, 2, 4}); }, fails_with("do not fit an image"));

  gpu::Commands download(device);
  download.copy(to, host);
  gpu::run_once(device, download);
  host.invalidate();
  EXPECT_THAT(texels, testing::ElementsAreArray(mapped(counting(24), std::negate<>())));
}

}  // namespace pumice::test
