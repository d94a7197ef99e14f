#include "gpu/context.h"
#include "gpu/support.h"

namespace pumice::gpu::test {
namespace {

TEST(Device, ChoosesTheBestMatch) {
  const std::vector<DeviceInfo> devices = {
      {.index = 0, .name = "llvmpipe", .kind = DeviceKind::Cpu, .memory_bytes = 64},
      {.index = 1, .name = "Intel Iris", .kind = DeviceKind::Integrated, .memory_bytes = 32},
      {.index = 2, .name = "GeForce 3060", .kind = DeviceKind::Discrete, .memory_bytes = 12},
      {.index = 3, .name = "GeForce 4090", .kind = DeviceKind::Discrete, .memory_bytes = 24},
  };
  const std::pair<std::string, std::size_t> cases[] = {{"", 3},     {"0", 0},    {"2", 2},
                                                       {"IRIS", 1}, {"3060", 2}, {"geforce", 3}};
  for (const auto& [wanted, position] : cases) EXPECT_EQ(choose_device(devices, wanted), position) << wanted;
  EXPECT_EQ(choose_device({devices[0], devices[1]}, ""), 1);
  EXPECT_THAT([&] { choose_device(devices, "7"); }, Fails(ErrorKind::NoDevice, "1: Intel Iris"));
  EXPECT_THAT([&] { choose_device(devices, "radeon"); }, Fails(ErrorKind::NoDevice, "'radeon'"));
}

TEST(Device, IsListed) {
  const DeviceInfo& info = device_at().info();
  EXPECT_EQ(Device::list().at(static_cast<std::size_t>(info.index)).name, info.name);
  EXPECT_GT(info.memory_bytes, 0);
  EXPECT_THAT(info.vulkan_version, ::testing::StartsWith("1."));
}

TEST(Device, IsSharedBetweenEqualOptions) {
  EXPECT_EQ(device_at(), Device::shared(checked_options()));
  EXPECT_NE(device_at(), device_at(Tier::Plain));
}

TEST(Device, LowerTiersMaskCapabilities) {
  const Capabilities& plain = device_at(Tier::Plain).capabilities();
  EXPECT_TRUE(plain.matrix_units.empty());
  EXPECT_EQ(plain.float16, device_at().capabilities().float16);

  const Capabilities& minimum = device_at(Tier::Minimum).capabilities();
  EXPECT_FALSE(minimum.float16 || minimum.int8 || minimum.int64 || minimum.float64 ||
               minimum.subgroup_shuffle || minimum.integer_dot_product || !minimum.matrix_units.empty());
  EXPECT_EQ(minimum.max_invocations, 128);
  EXPECT_EQ(minimum.max_shared_bytes, 16384);
  EXPECT_EQ(minimum.max_binding_bytes, 128 << 20);
}

TEST(Device, TakesUnsetOptionsFromTheEnvironment) {
  const Device& full = device_at();
  const ScopedVariable tier("PUMICE_TIER", "minimum");
  EXPECT_EQ(Device::shared({.poison = true}), device_at(Tier::Minimum));
  EXPECT_EQ(Device::shared(checked_options()), full);
}

TEST(Device, BadEnvironmentsGetAdvice) {
  const struct {
    const char* name;
    const char* value;
    ErrorKind kind;
    const char* advice;
  } cases[] = {
      {"PUMICE_VULKAN_LOADER", "/no/such/libvulkan.so", ErrorKind::NoDevice, "libvulkan1"},
      {"VK_DRIVER_FILES", "/no/such/driver.json", ErrorKind::NoDevice, "mesa-vulkan-drivers"},
      {"PUMICE_DEVICE", "abacus", ErrorKind::NoDevice, "The devices are 0: "},
      {"PUMICE_TIER", "fast", ErrorKind::InvalidArgument, "full, plain and minimum"},
      {"PUMICE_POISON", "yes", ErrorKind::InvalidArgument, "PUMICE_POISON must be 0 or 1"},
  };
  for (const auto& [name, value, kind, advice] : cases) {
    const ScopedVariable variable(name, value);
    EXPECT_THAT([] { Device{}; }, Fails(kind, advice)) << name;
  }
}

/// In a process of its own, since two builds of Mesa may not load together.
TEST(DeviceDeathTest, IsFoundWithNoDriverNamed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const ScopedVariable drivers("VK_DRIVER_FILES", nullptr);
  const auto work_and_exit = [] {
    const Device device;
    std::exit(run_on(device, Pipeline(device, int_shader("data[i] += 1;")), {41})[0]);
  };
  EXPECT_EXIT(work_and_exit(), ::testing::ExitedWithCode(42), "");
}

TEST(Device, EveryFailureHasAKind) {
  const std::pair<VkResult, ErrorKind> cases[] = {
      {VK_ERROR_OUT_OF_HOST_MEMORY, ErrorKind::OutOfMemory},
      {VK_ERROR_OUT_OF_DEVICE_MEMORY, ErrorKind::OutOfMemory},
      {VK_ERROR_DEVICE_LOST, ErrorKind::DeviceLost},
      {VK_ERROR_INCOMPATIBLE_DRIVER, ErrorKind::NoDevice},
      {VK_ERROR_FEATURE_NOT_PRESENT, ErrorKind::Unsupported},
      {VK_ERROR_UNKNOWN, ErrorKind::Driver},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { check(each.first, "juggle"); }, Fails(each.second, "cannot juggle: "));
  }
}

TEST(Device, ReadsFeaturesInEitherFormOfStructure) {
  auto gathered =
      structure<VkPhysicalDeviceVulkan12Features>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  gathered.shaderFloat16 = VK_TRUE;
  auto single = structure<VkPhysicalDevice16BitStorageFeatures>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES);
  single.storageBuffer16BitAccess = VK_TRUE;
  single.pNext = &gathered;
  const VkPhysicalDeviceFeatures core = {.shaderInt64 = VK_TRUE};
  const VkDeviceCreateInfo info = {.pNext = &single, .pEnabledFeatures = &core};

  const Features features = Features::enabled(info, VK_API_VERSION_1_2);
  EXPECT_TRUE(features.has_all({Feature::Float16, Feature::Storage16, Feature::Int64}));
  EXPECT_FALSE(features.has(Feature::Int8) || features.has(Feature::Float64));
}

TEST(Device, AdoptedDeviceUsesOnlyEnabledFeaturesAndStaysOpen) {
  const Device& owner = device_at();
  VulkanDevice handles = vulkan_handles(owner);
  const VkPhysicalDeviceFeatures core = {.shaderInt64 = owner.capabilities().int64};
  const VkDeviceCreateInfo info = {.pEnabledFeatures = &core};
  handles.create_info = &info;
  {
    const Device adopted = adopt_device(handles);
    EXPECT_EQ(adopted.capabilities().int64, owner.capabilities().int64);
    EXPECT_FALSE(adopted.capabilities().float16);
    EXPECT_EQ(run_on(adopted, Pipeline(adopted, int_shader("data[i] *= 3;")), {1, 2}), (std::vector{3, 6}));
  }
  EXPECT_EQ(run_on(owner, Pipeline(owner, int_shader("data[i] *= 3;")), {4}), std::vector{12});

  handles.queue_family = 99;
  EXPECT_THAT([&] { adopt_device(handles); }, Fails(ErrorKind::InvalidArgument, "queue family 99"));
  EXPECT_THAT([] { adopt_device({}); }, Fails(ErrorKind::InvalidArgument, "must all be given"));
}

TEST(Device, ObjectsOutliveTheirDeviceHandle) {
  std::optional<Device> device = Device(checked_options(Tier::Plain));
  const Buffer data = buffer_of(*device, std::vector{20});
  std::optional<Stream> stream(*device);
  {
    Commands commands(*device);
    commands.dispatch(Pipeline(*device, int_shader("data[i] += 1;")), std::vector<Binding>{data}, {1, 1, 1});
    commands.finish();
    stream->submit(commands);
  }
  device.reset();
  stream.reset();
  EXPECT_EQ(contents<int>(data), std::vector{21});
}

TEST(DeviceDeathTest, ExitIsCleanWithStaticsOlderThanTheDriver) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto work_and_exit = [] {
    static std::optional<Pipeline> pipeline;
    const Device device(checked_options(Tier::Plain));
    pipeline.emplace(device, int_shader("data[i] += 1;"));
    static const Device older(checked_options(Tier::Plain));
    const Device newer(checked_options(Tier::Minimum));
    std::exit(run_on(device, *pipeline, {-1})[0]);
  };
  EXPECT_EXIT(work_and_exit(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace pumice::gpu::test
