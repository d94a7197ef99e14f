#include <latch>
#include <thread>

#include "robustness/workloads.h"

namespace pumice::test {
namespace {

constexpr int kThreads = 4;

void on_each_thread(const std::function<void(int)>& work) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(work(thread));
    });
  }
}

TEST(Threads, GetOneSharedDevice) {
  std::vector<std::optional<Device>> devices(kThreads);
  on_each_thread([&](int thread) { devices[thread] = Device::shared({.tier = Tier::Minimum}); });
  EXPECT_THAT(devices, testing::Each(devices[0]));
}

TEST(Threads, LoadRunAndUnloadModelsOnOneDevice) {
  const DeviceUsage before = shared_device().usage();
  on_each_thread([](int) {
    for (int round = 0; round < 3; ++round) {
      Model model = load_digits(shared_device());
      check_digit(model);
    }
  });
  EXPECT_EQ(shared_device().usage().live_objects, before.live_objects);
}

TEST(Threads, CallOneModelAndKeepTheirOwnOutputs) {
  Model model = load_digits(shared_device());
  std::vector<HostTensor> images;
  std::vector<Floats> expected;
  for (std::uint32_t thread = 0; thread < kThreads; ++thread) {
    images.push_back(load_npy("examples/digits/sample.npy"));
    const std::span pixels = images.back().elements<float>();
    std::ranges::copy(random_floats(std::ssize(pixels), thread), pixels.begin());
    expected.push_back(floats_of(classify(model, images.back())));
  }
  ASSERT_NE(expected[0], expected[1]);
  on_each_thread([&](int thread) {
    std::vector<HostTensor> outputs;
    for (int round = 0; round < 10; ++round) {
      outputs.push_back(classify(model, images[thread]));
      EXPECT_GT(model.stats().runs, 0);
      model.reset_state();
    }
    for (const HostTensor& output : outputs) EXPECT_EQ(floats_of(output), expected[thread]);
  });
}

TEST(Threads, InstancesShareWeights) {
  const Device& device = shared_device();
  const std::int64_t empty = device.usage().allocated_bytes;
  Model model = load_digits(device);
  check_digit(model);
  const std::int64_t alone = device.usage().allocated_bytes - empty;

  std::vector<std::optional<Model>> instances(kThreads);
  on_each_thread([&](int thread) {
    instances[thread] = model.new_instance();
    for (int round = 0; round < 5; ++round) check_digit(round % 2 == 0 ? *instances[thread] : model);
  });
  const std::int64_t each = (device.usage().allocated_bytes - empty - alone) / kThreads;
  EXPECT_GT(model.stats().weight_bytes, 0);
  EXPECT_LE(each, alone - model.stats().weight_bytes);
}

TEST(Threads, GraphsWithOneWeightStoreKeepTheirOwnState) {
  const GraphOptions options = {.device = shared_device(), .weights = WeightStore()};
  on_each_thread([&](int thread) {
    RunningSum sum(options);
    for (int round = 0; round < 6; ++round) sum.step(2 + thread + round % 2);
  });
}

}  // namespace
}  // namespace pumice::test
