#include <thread>

#include "gpu/context.h"
#include "gpu/support.h"

namespace pumice::gpu::test {
namespace {

Commands increments(const Device& device, const Buffer& data, int count) {
  const Pipeline increment(device, int_shader("data[i] += 1;"));
  Commands commands(device);
  for (int index = 0; index < count; ++index) {
    commands.dispatch(increment, std::vector<Binding>{data}, {1, 1, 1});
    commands.barrier();
  }
  commands.finish();
  return commands;
}

TEST(Commands, ReplayWithoutCreatingAnything) {
  const Device& device = device_at();
  const Buffer data = buffer_of(device, std::vector{0});
  const std::array parts = {increments(device, data, 100), increments(device, data, 1)};
  Stream stream(device);
  DeviceUsage warm;
  for (int run = 0; run < 3; ++run) {
    stream.submit(parts[0]);
    stream.submit(parts[1]);
    stream.wait();
    if (run == 0) warm = device.usage();
  }
  EXPECT_EQ(contents<int>(data), std::vector{303});
  EXPECT_EQ(device.usage().live_objects, warm.live_objects);
  EXPECT_EQ(device.usage().recordings, warm.recordings);
  EXPECT_EQ(device.usage().waits, warm.waits + 2);
}

TEST(Commands, IndirectGroupsAreReadAtEachRun) {
  const Device& device = device_at();
  const Buffer data(device, 16, Memory::Readback);
  const Buffer groups = buffer_of(device, std::vector{0, 1, 1}, Memory::Parameters);
  Commands commands(device);
  commands.fill(data, 7);
  commands.barrier();
  commands.dispatch_indirect(Pipeline(device, int_shader("data[i] += 1;")), std::vector<Binding>{data},
                             groups);
  commands.finish();
  Stream stream(device);
  for (const int count : {3, 0, 4}) {
    std::memcpy(groups.host().data(), &count, sizeof count);
    stream.submit(commands);
    stream.wait();
    EXPECT_EQ(std::ranges::count(contents<int>(data), 8), count);
  }
}

TEST(Commands, TimestampsAdvance) {
  const Device& device = device_at();
  if (!device.capabilities().timestamps) GTEST_SKIP() << "no timestamps";
  const Timestamps timestamps(device, 2);
  Commands commands(device);
  commands.reset(timestamps);
  commands.timestamp(timestamps, 0);
  commands.fill(Buffer(device, 1 << 22), 0);
  commands.timestamp(timestamps, 1);
  run_once(device, commands);
  EXPECT_THAT(timestamps.read(), ::testing::ElementsAre(0, ::testing::Gt(0)));
}

TEST(Commands, MisuseIsRefusedAndRecordsNothing) {
  const Device& device = device_at(Tier::Minimum);
  const Pipeline increment(device, int_shader("data[i] += 1;"));
  const Buffer data = buffer_of(device, std::vector{0, 0});
  Commands commands(device);
  const auto dispatch = [&](const std::vector<Binding>& bindings, std::uint32_t groups = 1) {
    return [&, bindings, groups] { commands.dispatch(increment, bindings, {groups, 1, 1}); };
  };
  EXPECT_THAT(dispatch({}), Fails(ErrorKind::InvalidArgument, "uses binding 0"));
  EXPECT_THAT(dispatch({Image(device, DType::Int32, 2, {1, 1, 1})}),
              Fails(ErrorKind::InvalidArgument, "needs a buffer"));
  EXPECT_THAT(dispatch({data.slice(4, 4)}), Fails(ErrorKind::InvalidArgument, "multiple of 256"));
  EXPECT_THAT(dispatch({data}, 65536), Fails(ErrorKind::Unsupported, "65535"));
  const VulkanBuffer huge = {data.handle().buffer, 0, (128 << 20) + 16};
  EXPECT_THAT(dispatch({Buffer(device, huge)}), Fails(ErrorKind::Unsupported, "allows 134217728"));
  EXPECT_THAT([&] { commands.copy(data, data.slice(0, 4)); },
              Fails(ErrorKind::InvalidArgument, "do not fit"));

  Stream stream(device);
  EXPECT_THAT([&] { stream.submit(commands); }, Fails(ErrorKind::InvalidArgument, "finished"));
  dispatch({data})();
  commands.finish();
  EXPECT_THAT([&] { commands.barrier(); }, Fails(ErrorKind::InvalidArgument, "finished"));
  stream.submit(commands);
  EXPECT_THAT([&] { stream.submit(commands); }, Fails(ErrorKind::InvalidArgument, "submitted again"));
  stream.wait();
  EXPECT_EQ(contents<int>(data), (std::vector{1, 0}));
}

TEST(Commands, ValidationCatchesAMissingBarrier) {
  const Device& device = device_at();
  if (!device.context().settings().validate) GTEST_SKIP() << "PUMICE_VALIDATE is not set";
  const Pipeline copy(
      device, int_shader("data[i] = from;", "layout(binding = 1) readonly buffer From { int from; };"));
  const Buffer first(device, 4);
  const Buffer middle(device, 4);
  const Buffer last(device, 4);
  const auto record = [&] {
    Commands commands(device);
    commands.dispatch(copy, std::vector<Binding>{middle, first}, {1, 1, 1});
    commands.dispatch(copy, std::vector<Binding>{last, middle}, {1, 1, 1});
    commands.finish();
  };
  EXPECT_THAT(record, Fails(ErrorKind::Internal, "READ_AFTER_WRITE"));
}

TEST(Stream, WaitsOnAndSignalsSemaphores) {
  const Device& device = device_at();
  Context& context = device.context();
  if (!context.features().has(Feature::TimelineSemaphore)) GTEST_SKIP() << "no timeline semaphores";
  const auto lookup = [&]<typename Function>(const char* name, Function) {
    return reinterpret_cast<Function>(
        context.instance().functions().vkGetDeviceProcAddr(context.device(), name));
  };
  const VkSemaphoreTypeCreateInfo type = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                          VK_SEMAPHORE_TYPE_TIMELINE, 0};
  const auto semaphore = context.create(lookup("vkCreateSemaphore", PFN_vkCreateSemaphore{}),
                                        lookup("vkDestroySemaphore", PFN_vkDestroySemaphore{}),
                                        VkSemaphoreCreateInfo{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type},
                                        "create a semaphore");
  const Buffer data = buffer_of(device, std::vector{0});
  const VulkanSemaphore start = {semaphore.get(), 1};
  const VulkanSemaphore end = {semaphore.get(), 2};
  Stream stream(device);
  stream.submit(increments(device, data, 1), {.wait = {&start, 1}, .signal = {&end, 1}});
  EXPECT_FALSE(stream.wait_for(0.01));

  const VkSemaphoreSignalInfo signal = {VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, nullptr, semaphore.get(), 1};
  lookup("vkSignalSemaphore", PFN_vkSignalSemaphore{})(context.device(), &signal);
  stream.wait();
  const VkSemaphoreWaitInfo wait = {
      VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &end.semaphore, &end.value};
  EXPECT_EQ(lookup("vkWaitSemaphores", PFN_vkWaitSemaphores{})(context.device(), &wait, 10'000'000'000),
            VK_SUCCESS);
  EXPECT_EQ(contents<int>(data), std::vector{1});
}

TEST(Stream, ManyThreadsShareADevice) {
  const Device& device = device_at();
  std::vector<int> results(4);
  std::vector<std::jthread> threads;
  for (int& result : results) {
    threads.emplace_back([&] {
      const Buffer data = buffer_of(device, std::vector{0});
      const Commands commands = increments(device, data, 2);
      Stream stream(device);
      for (int run = 0; run < 20; ++run) {
        stream.submit(commands);
        stream.wait();
      }
      result = contents<int>(data)[0];
    });
  }
  threads.clear();
  EXPECT_THAT(results, ::testing::Each(40));
}

}  // namespace
}  // namespace pumice::gpu::test
