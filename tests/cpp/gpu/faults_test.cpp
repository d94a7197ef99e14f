#include "gpu/fault_sweep.h"

namespace pumice::gpu::test {
namespace {

void use_everything(const Device& device) {
  const Image image(device, DType::Float32, 2, {2, 2, 1});
  const Buffer scratch(device, 64);
  PipelineBatch batch(device, {int_shader("data[i] += 1;")});
  EXPECT_EQ(run_on(device, batch.get(0), {1}), std::vector{2});
}

TEST(Faults, EachGivesATypedErrorAndLeaksNothing) {
  const Device& device = device_at();
  const struct {
    Fault fault;
    ErrorKind kind;
    int least_calls;
  } cases[] = {
      {Fault::Allocation, ErrorKind::OutOfMemory, 10},
      {Fault::Pipeline, ErrorKind::Driver, 1},
      {Fault::Submission, ErrorKind::OutOfMemory, 3},
  };
  for (const auto& [fault, kind, least_calls] : cases) {
    const FaultSweep sweep = fail_each_call(device, fault, kind, [&] { use_everything(device); });
    EXPECT_GE(sweep.injected, least_calls);
    EXPECT_EQ(sweep.reported, sweep.injected);
  }
}

TEST(Faults, ALostDeviceStaysLostAndIsReplaced) {
  const DeviceOptions options = {.tier = Tier::Plain, .poison = false};
  const Device device = Device::shared(options);
  inject_fault(device, Fault::DeviceLoss, 1);
  EXPECT_THAT([&] { use_everything(device); }, Fails(ErrorKind::DeviceLost, "open a new device"));
  EXPECT_TRUE(device.lost());
  EXPECT_THAT([&] { Buffer(device, 4); }, Fails(ErrorKind::DeviceLost));
  EXPECT_EQ(device.usage().live_objects, 0);

  const Device replacement = Device::shared(options);
  EXPECT_FALSE(replacement.lost());
  use_everything(replacement);
}

}  // namespace
}  // namespace pumice::gpu::test
