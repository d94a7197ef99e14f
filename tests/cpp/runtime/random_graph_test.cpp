// For a longer search: test_runtime --gtest_filter='RandomGraphs.*' --gtest_repeat=100 --gtest_shuffle
// Each repetition then has a new seed, which --gtest_random_seed brings back.

#include "runtime/random_graph.h"

namespace pumice::test {
namespace {

constexpr int kRandomOperators = 9;
constexpr std::uint32_t kGraphsInEachRun = 12;

using Outputs = std::vector<Floats>;

Outputs outputs_for(ComputeGraph& graph, const Sizes& sizes) {
  const auto states = std::span(graph.inputs()).subspan(1);
  for (const IOValueRef& state : states) graph.device_tensor_of(state).reset();
  run(graph, sizes, random_floats(count_of(sizes), 0));
  Outputs outputs;
  for (const IOValueRef& state : states) outputs.push_back(read(graph.device_tensor_of(state)));
  for (const IOValueRef& output : graph.outputs())
    outputs.push_back(graph.read_staging<float>(output.staging));
  return outputs;
}

testing::AssertionResult agree(const Outputs& actual, const Outputs& expected, Precision precision) {
  const float tolerance = precision == Precision::Float16 ? 2e-2F : 1e-4F;
  for (std::size_t output = 0; output < expected.size(); ++output) {
    if (actual[output].size() != expected[output].size())
      return testing::AssertionFailure() << "output " << output << " has other sizes";
    float largest = 1;
    for (const float value : expected[output]) largest = std::max(largest, std::abs(value));
    for (std::size_t index = 0; index < expected[output].size(); ++index) {
      if (std::abs(actual[output][index] - expected[output][index]) <= tolerance * largest) continue;
      return testing::AssertionFailure()
             << "output " << output << ", element " << index << " is " << actual[output][index]
             << " and should be " << expected[output][index];
    }
  }
  return testing::AssertionSuccess();
}

struct Variant {
  std::string name;
  GraphOptions options;
  bool dynamic = true;
  std::vector<TensorFormat> formats = {};
};

std::vector<Variant> variants_for(std::uint32_t seed) {
  constexpr std::array kStorages = {StorageType::Texture3D, StorageType::Texture2D, StorageType::Buffer};
  constexpr std::array kLayouts = {MemoryLayout::ChannelsPacked, MemoryLayout::WidthPacked,
                                   MemoryLayout::HeightPacked};
  const auto format = [&](std::uint32_t number) {
    return TensorFormat{kStorages[number % 3], kLayouts[number / 3 % 3],
                        static_cast<AxisMap>(number / 9 % 2)};
  };
  static const Device smallest = Device::shared({.tier = Tier::Minimum});
  const bool even = seed % 2 == 0;
  std::vector<Variant> variants = {
      {"optimised and resized", {}},
      {"one format throughout", {.format = format(seed)}, even},
      {"in float16", {.precision = Precision::Float16}, !even},
      {"on the smallest device",
       {.device = smallest, .precision = seed % 3 == 0 ? Precision::Float16 : Precision::Model},
       even}};
  if (even) {
    variants.push_back({"optimised for fixed sizes", {}, false});
  } else {
    variants.push_back({"mixed formats", {}, true, {format(seed + 1), {}, format(seed * 5), {}}});
  }
  return variants;
}

/// The reference is compiled for each size afresh, with no optimisation. Returns what went wrong, if
/// anything.
std::string first_disagreement(std::uint32_t seed, int operators) {
  const RandomGraph program(seed, operators);
  const std::vector<Sizes>& sizes = program.input_sizes();
  std::string doing = "the reference";
  try {
    std::vector<Outputs> expected;
    for (const Sizes& each : sizes) {
      ComputeGraph reference = program.build({.optimize = false}, each, false);
      expected.push_back(outputs_for(reference, each));
    }
    for (const Variant& variant : variants_for(seed)) {
      doing = variant.name;
      ComputeGraph graph = program.build(variant.options, sizes[0], variant.dynamic, variant.formats);
      for (const std::size_t turn :
           variant.dynamic ? std::vector<std::size_t>{0, 1, 0} : std::vector<std::size_t>{0}) {
        doing = variant.name + " at " + testing::PrintToString(sizes[turn]);
        const testing::AssertionResult result =
            agree(outputs_for(graph, sizes[turn]), expected[turn], variant.options.precision);
        if (!result) return doing + ": " + result.message() + "\n" + graph.dump() + graph.dump_optimized();
      }
    }
  } catch (const Error& error) {
    return doing + ": " + error.what() + "\n" + program.build({}, sizes[0], true).dump();
  }
  return {};
}

}  // namespace

TEST(RandomGraphs, GiveOneAnswerWhateverTheOptimisationsFormatsAndResizes) {
  const auto round = GTEST_FLAG_GET(shuffle)
                         ? static_cast<std::uint32_t>(testing::UnitTest::GetInstance()->random_seed())
                         : 0;
  for (std::uint32_t seed = round * kGraphsInEachRun; seed < (round + 1) * kGraphsInEachRun; ++seed) {
    if (first_disagreement(seed, kRandomOperators).empty()) continue;
    std::string shortest;
    for (int operators = 1; shortest.empty() && operators <= kRandomOperators; ++operators)
      shortest = first_disagreement(seed, operators);
    ADD_FAILURE() << "seed " << seed << ", " << shortest;
  }
}

}  // namespace pumice::test
