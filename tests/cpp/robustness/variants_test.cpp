#include <atomic>

#include "gpu/support.h"
#include "robustness/workloads.h"
#include "runtime/tuned_variants.h"

namespace pumice::test {
namespace {

std::vector<std::string> kernel_names(Model& model) {
  std::vector<std::string> names;
  for (const DispatchInfo& dispatch : model.plan_info().dispatches) names.push_back(dispatch.name);
  return names;
}

struct VariantCase {
  const char* name;
  std::vector<Sizes> operands;  ///< The first is the input, and the others are constants.
  std::vector<Argument> arguments;
};

Floats run_variant(const VariantCase& call, const GraphOptions& options) {
  ComputeGraph graph(options);
  std::vector<Argument> arguments = {graph.add_input_tensor(call.operands[0], kFloat)};
  for (std::uint32_t index = 1; index < call.operands.size(); ++index) {
    const Sizes& sizes = call.operands[index];
    arguments.emplace_back(graph.add_tensorref(sizes, kFloat, random_floats(count_of(sizes), index)));
  }
  arguments.insert(arguments.end(), call.arguments.begin(), call.arguments.end());
  graph.set_output_tensor(graph.add_operator(call.name, arguments));
  return run(graph, random_floats(count_of(call.operands[0]), 0));
}

/// Tries five variants spread over the cost model's ranking, or with PUMICE_TEST_VARIANTS that many.
TEST(Variants, AllGiveTheSameAnswer) {
  const VariantCase cases[] = {
      {"aten.linear.default", {{37, 150}, {43, 150}, {43}}, {}},
      {"aten.linear.default", {{1, 300}, {70, 300}}, {}},
      {"aten.conv2d.default", {{2, 19, 9, 7}, {21, 19, 3, 3}, {21}}, {{2, 1}, {1, 1}}},
      {"aten.scaled_dot_product_attention.default", {{1, 2, 21, 24}, {1, 2, 75, 24}, {1, 2, 75, 24}}, {}},
  };
  const char* wanted = std::getenv("PUMICE_TEST_VARIANTS");
  const std::size_t samples = wanted != nullptr ? std::stoul(wanted) : 5;
  for (const Precision precision : {Precision::Model, Precision::Float16}) {
    for (const VariantCase& call : cases) {
      std::atomic<std::size_t> offered = 0;
      std::size_t rank = 0;
      std::string tried;
      const auto choose = [&](const std::string& problem, const std::vector<std::string>& variants) {
        offered = variants.size();
        tried = problem + " " + variants.at(rank);
        return rank;
      };
      const GraphOptions options = {
          .device = shared_device(), .precision = precision, .choose_variant = choose};
      const Floats expected = run_variant(call, options);
      ASSERT_GT(offered, 0) << call.name;
      const std::size_t count = std::min(samples, offered.load());
      for (std::size_t sample = 1; sample < count; ++sample) {
        rank = sample * (offered - 1) / (count - 1);
        const Floats actual = run_variant(call, options);
        EXPECT_THAT(actual, near(expected, precision == Precision::Model ? 1e-3F : 2e-2F)) << tried;
      }
    }
  }
}

TEST(Variants, SumsThatOutgrowSharedMemoryAreAddedInPasses) {
  const VariantCase call = {"aten.linear.default", {{130, 500}, {135, 500}}, {}};
  std::atomic<bool> found = false;
  const auto choose = [&](const std::string&, const std::vector<std::string>& variants) -> std::size_t {
    const auto variant = std::ranges::find_if(variants, testing::Matches(HasSubstr("passes")));
    found = variant != variants.end();
    return found ? variant - variants.begin() : 0;
  };
  const Floats expected =
      linear(random_floats(count_of(call.operands[0]), 0), random_floats(count_of(call.operands[1]), 1), 500);
  const Floats actual = run_variant(
      call, {.device = shared_device(), .precision = Precision::Float16, .choose_variant = choose});
  if (!found) GTEST_SKIP() << "every tile fits this device's shared memory";
  EXPECT_THAT(actual, near(expected, 2e-2F));
}

TEST(Tuning, KeepsItsWinnersForThisModelAndLaterOnes) {
  const gpu::test::TemporaryFolder cache;
  const Device device({.cache_directory = cache.path()});
  Model model = load_digits(device);
  const HostTensor image = load_npy("examples/digits/sample.npy");
  const Input input = image.view();
  const TuneReport report = model.tune({&input, 1}, {}, {.variants = 2, .warmup_seconds = 0});
  EXPECT_EQ(report.rounds, 2);
  EXPECT_EQ(report.rejected_rounds, 0);
  EXPECT_TRUE(report.saved);
  EXPECT_EQ(runtime::load_tuned_variants(device).size(), report.kernels.size());

  check_digit(model);
  Model later = load_digits(device);
  EXPECT_EQ(kernel_names(later), kernel_names(model));
  for (const TunedKernel& kernel : report.kernels) {
    EXPECT_THAT(kernel_names(later), testing::Contains(kernel.problem + " " + kernel.best_variant));
  }
  EXPECT_THAT([&] { model.tune({&input, 1}, {}, {.variants = 0}); }, fails_with("at least 1"));
}

TEST(Tuning, SetsAsideVariantsThatChangeTheOutput) {
  Model model = load_digits(Device({.cache_directory = ""}));
  const HostTensor image = load_npy("examples/digits/sample.npy");
  const Input input = image.view();
  // Variants sum in different orders, which this tolerance does not forgive.
  const TuneReport report =
      model.tune({&input, 1}, {}, {.variants = 3, .warmup_seconds = 0, .tolerance = 1e-30});
  EXPECT_GT(report.rejected_rounds, 0);
  EXPECT_FALSE(report.saved);
}

TEST(Tuning, LoadsFollowTheStoredVariantsAndIgnoreUnknownOnes) {
  const gpu::test::TemporaryFolder cache;
  const Device device({.cache_directory = cache.path()});
  std::mutex mutex;
  runtime::TunedVariants last_variants;
  const auto choose_last = [&](const std::string& problem, const std::vector<std::string>& variants) {
    const std::scoped_lock lock(mutex);
    last_variants[problem] = variants.back();
    return variants.size() - 1;
  };
  Model defaults = load_digits(device);
  Model chosen("examples/digits/model.pte", {.graph = {.device = device, .choose_variant = choose_last}});
  ASSERT_NE(kernel_names(chosen), kernel_names(defaults));

  ASSERT_TRUE(runtime::store_tuned_variants(device, last_variants));
  Model tuned = load_digits(device);
  EXPECT_EQ(kernel_names(tuned), kernel_names(chosen));

  for (auto& [problem, variant] : last_variants) variant = "withdrawn";
  ASSERT_TRUE(runtime::store_tuned_variants(device, last_variants));
  Model stale = load_digits(device);
  EXPECT_EQ(kernel_names(stale), kernel_names(defaults));
}

}  // namespace
}  // namespace pumice::test
