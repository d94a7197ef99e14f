#include <cmath>
#include <numeric>

#include "gpu/support.h"

namespace pumice::gpu::test {
namespace {

TEST(Buffer, CarriesDataThroughEachKindOfMemory) {
  const Device& device = device_at();
  const std::vector<std::uint8_t> values = {1, 2, 3, 4, 5, 6, 7};
  for (const Memory source : {Memory::Upload, Memory::Readback, Memory::Parameters}) {
    const Buffer middle(device, 7);
    const Buffer result(device, 4, Memory::Readback);
    EXPECT_TRUE(middle.host().empty());
    Commands commands(device);
    commands.copy(buffer_of(device, values, source), middle);
    commands.barrier();
    commands.copy(middle.slice(1, 6).slice(2, 4), result);
    run_once(device, commands);
    EXPECT_THAT(contents<std::uint8_t>(result), ::testing::ElementsAre(4, 5, 6, 7));
  }
}

TEST(Buffer, FreshMemoryIsPoisoned) {
  const Device& device = device_at();
  const Buffer from_buffer(device, 16, Memory::Readback);
  const Buffer from_image(device, 16, Memory::Readback);
  const auto all_nan = ::testing::Each(::testing::IsNan());
  EXPECT_THAT(contents<float>(from_buffer), all_nan);
  std::ranges::fill(from_buffer.host(), std::byte{0});
  std::ranges::fill(from_image.host(), std::byte{0});
  Commands commands(device);
  commands.copy(Buffer(device, 16), from_buffer);
  commands.copy(Image(device, DType::Float32, 2, {1, 1, 1}), from_image);
  run_once(device, commands);
  EXPECT_THAT(contents<float>(from_buffer), all_nan);
  EXPECT_THAT(contents<float>(from_image), all_nan);
}

TEST(Buffer, BindingsAreNeverEmptyAndReachWholeVectors) {
  const Device& device = device_at();
  EXPECT_EQ(Buffer(device, 0).binding().size, 16);
  EXPECT_EQ(Buffer(device, 17).binding().size, 32);
  EXPECT_EQ(Buffer(device, 512).slice(256, 3).binding().size, 16);
  EXPECT_EQ(Buffer(device, 256).slice(256, 0).binding().size, 16);
}

TEST(Buffer, IsCountedUntilItsLastHandleGoes) {
  const Device& device = device_at();
  const DeviceUsage before = device.usage();
  {
    const Buffer part = Buffer(device, 1 << 20).slice(0, 4);
    EXPECT_GE(device.usage().allocated_bytes, before.allocated_bytes + (1 << 20));
  }
  EXPECT_EQ(device.usage().allocated_bytes, before.allocated_bytes);
  EXPECT_EQ(device.usage().live_objects, before.live_objects);
  EXPECT_GE(device.usage().peak_allocated_bytes, 1 << 20);
}

TEST(Buffer, WrapsPartOfAnApplicationsBuffer) {
  const Device& device = device_at();
  const Buffer owner = buffer_of(device, std::vector<int>(128, 1));
  VulkanBuffer range = owner.slice(256, 8).handle();
  Commands commands(device);
  commands.dispatch(Pipeline(device, int_shader("data[i] = data.length();")),
                    std::vector<Binding>{Buffer(device, range)}, {2, 1, 1});
  run_once(device, commands);
  EXPECT_THAT(contents<int>(owner.slice(252, 16)), ::testing::ElementsAre(1, 2, 2, 1));

  range.offset += 4;
  EXPECT_THAT([&] { Buffer(device, range); }, Fails(ErrorKind::InvalidArgument, "not a multiple"));
}

TEST(Image, IsReadWrittenSampledAndWrapped) {
  const Device& device = device_at(Tier::Minimum);
  std::vector<float> values(3 * 2 * 2 * 4);
  std::iota(values.begin(), values.end(), 0.0F);
  const Image volume(device, DType::Float32, 3, {3, 2, 2});
  const Image plane(device, DType::Int32, 2, {3, 2, 1});
  const Pipeline add_layers(device, {.glsl = R"(#version 450
    layout(binding = 0, rgba32f) uniform readonly image3D volume;
    layout(binding = 1) uniform sampler3D sampled;
    layout(binding = 2, rgba32i) uniform writeonly iimage2D plane;
    void main() {
      const ivec2 at = ivec2(gl_GlobalInvocationID.xy);
      imageStore(plane, at, ivec4(imageLoad(volume, ivec3(at, 0)) + texelFetch(sampled, ivec3(at, 1), 0)));
    })"});
  const Buffer result(device, plane.size(), Memory::Readback);
  Commands commands(device);
  commands.copy(buffer_of(device, values), volume);
  commands.barrier();
  commands.dispatch(add_layers, std::vector<Binding>{volume, volume, Image(device, plane.handle())},
                    {3, 2, 1});
  commands.barrier();
  commands.copy(plane, result);
  run_once(device, commands);
  const std::vector<int> sums = contents<int>(result);
  ASSERT_EQ(sums.size(), 24);
  for (int index = 0; index < 24; ++index) EXPECT_EQ(sums[index], 2 * index + 24);
}

TEST(Memory, RefusesWhatCannotBe) {
  const Device& device = device_at(Tier::Minimum);
  EXPECT_THAT([&] { Buffer(device, -1); }, Fails(ErrorKind::InvalidArgument, "-1 bytes"));
  EXPECT_THAT([&] { Buffer(device, std::int64_t{1} << 40); }, Fails(ErrorKind::Unsupported, "larger than"));
  EXPECT_THAT([&] { Buffer(device, 8).slice(4, 5); }, Fails(ErrorKind::InvalidArgument, "outside"));
  EXPECT_THAT([&] { Image(device, DType::Int64, 2, {1, 1, 1}); }, Fails(ErrorKind::Unsupported, "int64"));
  EXPECT_THAT([&] { Image(device, DType::Int8, 2, {1, 1, 2}); }, Fails(ErrorKind::InvalidArgument, "depth"));
  EXPECT_THAT([&] { Image(device, DType::Int8, 3, {1, 257, 1}); }, Fails(ErrorKind::Unsupported, "256"));
  EXPECT_EQ(Image(device, DType::Int8, 3, {1, 256, 1}).size(), 1024);
}

}  // namespace
}  // namespace pumice::gpu::test
