#include "gpu/glsl.h"
#include "gpu/support.h"

namespace pumice::gpu::test {
namespace {

constexpr const char* kExplicitTypes =
    "#extension GL_EXT_shader_explicit_arithmetic_types : require\nlayout(local_size_x = 1) in;";

TEST(Pipeline, TakesConstantsOfEveryKind) {
  const Device& device = device_at();
  Shader shader = int_shader("data[i] = kScale * i + pushed + parameter;", R"(
    layout(local_size_x_id = 0) in;
    layout(constant_id = 1) const int kScale = 1;
    layout(push_constant) uniform Push { int pushed; };
    layout(binding = 2) uniform Parameters { int parameter; };)");
  shader.specialization = {3, 10};
  const Pipeline pipeline(device, shader);
  EXPECT_EQ(pipeline.workgroup(), (Groups{3, 1, 1}));

  const Buffer data = buffer_of(device, std::vector{0, 0, 0});
  const std::array pushed = {100};
  Commands commands(device);
  commands.dispatch(
      pipeline,
      std::vector<Binding>{data, Buffer(), buffer_of(device, std::vector{1000}, Memory::Parameters)},
      {1, 1, 1}, std::as_bytes(std::span(pushed)));
  run_once(device, commands);
  EXPECT_EQ(contents<int>(data), (std::vector{1100, 1110, 1120}));
}

TEST(Pipeline, RunsUserSpirvAndRefusesItCutShort) {
  const Device& device = device_at();
  const auto spirv = compile_glsl("negate", int_shader("data[i] = -data[i];").glsl, VK_API_VERSION_1_1);
  EXPECT_EQ(run_on(device, Pipeline(device, {.spirv = spirv}), {5}), std::vector{-5});
  for (std::size_t size = 0; size < spirv.size(); size += 7) {
    const Shader cut = {.name = "cut", .spirv = {spirv.data(), spirv.data() + size}};
    EXPECT_THAT([&] { Pipeline(device, cut); }, Fails(ErrorKind::InvalidArgument, "'cut'")) << size;
  }
}

TEST(Pipeline, BadShadersGetClearErrors) {
  const struct {
    Shader shader;
    ErrorKind kind;
    const char* text;
  } cases[] = {
      {int_shader("data[i] = nonesuch;"), ErrorKind::InvalidArgument, "line 6: 'nonesuch' : undeclared"},
      {int_shader("data[i] = nonesuch;"), ErrorKind::InvalidArgument, "\n    data[i] = nonesuch;"},
      {int_shader("", "#include \"absent.glsl\""), ErrorKind::InvalidArgument, "absent.glsl"},
      {{.glsl = "#version 450\n"}, ErrorKind::InvalidArgument, "entry point"},
      {int_shader("x = 1;", "layout(set = 1, binding = 0) buffer X { int x; };"), ErrorKind::InvalidArgument,
       "set 0"},
      {int_shader("xs[0].x = 1;", "layout(binding = 1) buffer X { int x; } xs[2];"),
       ErrorKind::InvalidArgument, "one buffer"},
      {int_shader("", "layout(local_size_x = 16, local_size_y = 9) in;"), ErrorKind::Unsupported,
       "144 invocations"},
      {int_shader("tile[i].x = 1;", "shared vec4 tile[1025];"), ErrorKind::Unsupported,
       "16400 bytes of shared"},
      {int_shader("data[i] = int(int64_t(i) << 3);", kExplicitTypes), ErrorKind::Unsupported,
       "64-bit integers"},
      {int_shader("data[i] = subgroupAdd(i);", "#extension GL_KHR_shader_subgroup_arithmetic : require"),
       ErrorKind::Unsupported, "subgroup arithmetic"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { Pipeline(device_at(Tier::Minimum), each.shader); }, Fails(each.kind, each.text));
  }
}

TEST(Pipeline, EachCapabilityWorksWhereItIsClaimed) {
  const Device& device = device_at();
  const Capabilities& has = device.capabilities();
  const std::string aliases[] = {
      "\nlayout(binding = 0) buffer Halves { float16_t halves[]; };",
      "\nlayout(binding = 0) buffer Bytes { int8_t bytes[]; };",
      "#extension GL_EXT_integer_dot_product : require\n",
  };
  const struct {
    bool claimed;
    Shader shader;
    int input;
    int output;
  } cases[] = {
      {has.float16, int_shader("halves[1] = halves[0] + halves[0];", kExplicitTypes + aliases[0]), 0x3C00,
       0x40003C00},
      {has.int8, int_shader("bytes[1] = bytes[0] + bytes[0];", kExplicitTypes + aliases[1]), 0x03, 0x0603},
      {has.int64, int_shader("data[0] = int(int64_t(data[0]) * data[0] >> 32);", kExplicitTypes), 1 << 20,
       256},
      {has.float64, int_shader("data[0] = int(double(data[0]) + 1.0lf);", kExplicitTypes), 1 << 30,
       (1 << 30) + 1},
      {has.integer_dot_product, int_shader("data[0] = dotPacked4x8EXT(data[0], data[0]);", aliases[2]),
       0x01020304, 30},
  };
  for (const auto& each : cases) {
    if (!each.claimed) continue;
    EXPECT_EQ(run_on(device, Pipeline(device, each.shader), {each.input})[0], each.output)
        << each.shader.glsl;
  }
}

TEST(Pipeline, SubgroupsAreFullAndOfTheStatedSize) {
  const Device& device = device_at();
  if (!device.capabilities().subgroup_shuffle) GTEST_SKIP() << "no subgroup operations";
  const int lanes = device.capabilities().subgroup_size;
  Shader shader =
      int_shader("data[i] = subgroupAdd(data[i]);",
                 "#extension GL_KHR_shader_subgroup_arithmetic : require\nlayout(local_size_x_id = 0) in;");
  shader.specialization = {static_cast<std::uint32_t>(2 * lanes)};
  EXPECT_THAT(run_on(device, Pipeline(device, shader), std::vector<int>(4 * lanes, 1)),
              ::testing::Each(lanes));
}

TEST(PipelineBatch, CompilesEachDistinctShaderOnceAndKeepsFailuresApart) {
  const Device& device = device_at();
  const Shader first = int_shader("data[i] += 11;");
  const std::int64_t before = device.usage().pipelines_created;
  PipelineBatch batch(device, {first, int_shader("oops"), int_shader("data[i] += 12;"), first});
  std::pair<std::size_t, std::size_t> last;
  batch.wait([&](std::size_t done, std::size_t total) { last = {done, total}; });
  EXPECT_THAT(last, ::testing::Pair(3, 3));
  EXPECT_THAT([&] { batch.get(1); }, Fails(ErrorKind::InvalidArgument, "does not compile"));
  EXPECT_EQ(run_on(device, batch.get(2), {0}), std::vector{12});
  EXPECT_EQ(batch.get(0), batch.get(3));
  EXPECT_EQ(batch.get(0), Pipeline(device, first));
  EXPECT_EQ(device.usage().pipelines_created, before + 2);
}

TEST(PipelineBatch, CanBeAbandoned) {
  const Device& device = device_at();
  const std::int64_t before = device.usage().live_objects;
  std::vector<Shader> shaders(
      200, int_shader("data[i] = kValue;", "layout(constant_id = 0) const int kValue = 0;"));
  for (std::uint32_t index = 0; index < shaders.size(); ++index) shaders[index].specialization = {index};
  const auto interrupt = [](std::size_t, std::size_t) { throw Error(ErrorKind::Interrupted, "stop"); };
  EXPECT_THAT([&] { PipelineBatch(device, shaders).wait(interrupt); }, Fails(ErrorKind::Interrupted));
  EXPECT_EQ(device.usage().live_objects, before);
}

}  // namespace
}  // namespace pumice::gpu::test
