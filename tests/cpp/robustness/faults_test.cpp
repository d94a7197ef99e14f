#include "gpu/fault_sweep.h"
#include "robustness/workloads.h"

namespace pumice::test {
namespace {

using gpu::Fault;
using gpu::test::fail_each_call;

void use_a_file(const Device& device) {
  Model model = load_digits(device);
  check_digit(model);
  Model instance = model.new_instance();
  check_digit(instance);
}

void grow_a_graph(const GraphOptions& options) {
  RunningSum sum(options);
  for (const int rows : {2, 40, 3}) sum.step(rows);
}

TEST(Faults, EachAllocationAndSubmissionIsReportedAndLeaksNothing) {
  const Device device({.poison = false});
  const GraphOptions textures = {.device = device, .format = {.storage = StorageType::Texture3D}};
  const GraphOptions split = {
      .device = device, .execute_initial_threshold_node_count = 1, .execute_threshold_node_count = 1};
  const std::function<void()> workloads[] = {[&] { use_a_file(device); }, [&] { grow_a_graph(textures); },
                                             [&] { grow_a_graph(split); }};

  // These keep most pipelines alive, which spares the sweeps from compiling them again and again.
  const Model model = load_digits(device);
  RunningSum sums[] = {RunningSum(textures), RunningSum(split)};
  for (RunningSum& sum : sums) {
    for (const int rows : {2, 40, 3}) sum.step(rows);
  }
  for (const auto& work : workloads) {
    for (const Fault fault : {Fault::Allocation, Fault::Submission}) {
      const auto [injected, reported] = fail_each_call(device, fault, ErrorKind::OutOfMemory, work);
      EXPECT_GE(injected, 3);
      EXPECT_GT(reported, 0);  // A graph with dynamic sizes recovers from some, with less headroom.
    }
  }
}

TEST(Faults, EachFailedPipelineIsReplaced) {
  const Device device({.poison = false});
  const auto [injected, reported] = fail_each_call(device, Fault::Pipeline, ErrorKind::Driver, [&] {
    Model model = load_digits(device);
    check_digit(model);
  });
  EXPECT_GE(injected, 3);
  EXPECT_EQ(reported, 0);
}

TEST(Faults, AFailedStepLeavesStateIntactAndCanBeRepeated) {
  const Device device({.poison = false});
  RunningSum warm({.device = device});
  for (const int rows : {2, 40}) warm.step(rows);
  for (const Fault fault : {Fault::Allocation, Fault::Submission}) {
    fail_each_call(device, fault, ErrorKind::OutOfMemory, [&] {
      RunningSum sum({.device = device});
      for (const int rows : {2, 40, 2}) {
        try {
          sum.step(rows);
        } catch (const Error& error) {
          EXPECT_EQ(error.kind(), ErrorKind::OutOfMemory) << error.what();
          sum.step(rows);
        }
      }
    });
  }
}

TEST(Faults, AfterDeviceLossAtAnyPointTheNextSharedDeviceWorks) {
  const DeviceOptions options = {.poison = false};
  std::optional<Device> lost;
  int losses = 0;
  for (;; ++losses) {
    const Device device = Device::shared(options);
    ASSERT_NE(device, lost);
    gpu::inject_fault(device, Fault::DeviceLoss, losses);
    try {
      use_a_file(device);
      break;
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::DeviceLost) << error.what();
    }
    EXPECT_THAT([&] { load_digits(device); }, fails_with("open a new device", ErrorKind::DeviceLost));
    EXPECT_EQ(device.usage().live_objects, 0);
    lost = device;
  }
  EXPECT_GE(losses, 3);
}

TEST(Lifetimes, HandlesMayGoInAnyOrder) {
  std::array order = {0, 1, 2};
  do {
    std::optional<Device> device = Device({.tier = Tier::Plain});
    std::optional<Model> model = load_digits(*device);
    std::optional<Model> instance = model->new_instance();
    const std::function<void()> drop[] = {[&] { device.reset(); }, [&] { model.reset(); },
                                          [&] { instance.reset(); }};
    drop[order[0]]();
    drop[order[1]]();
    if (model) check_digit(*model);
    if (instance) check_digit(*instance);
    drop[order[2]]();
  } while (std::ranges::next_permutation(order).found);
}

}  // namespace
}  // namespace pumice::test
