#include "self_test.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <random>

#include "pumice/compute_graph.h"
#include "workload.h"

namespace pumice::cli {
namespace {

using Reals = std::vector<double>;

/// A graph with one random input, and the answer that it should give.
class Trial {
 public:
  explicit Trial(GraphOptions options) : graph(std::move(options)) {}

  ValueRef add_input(const Sizes& sizes) {
    input = random_values(sizes);
    return input_ref_ = graph.add_input_tensor(sizes, DType::Float32);
  }
  ValueRef add_weight(const Sizes& sizes) {
    weight = random_values(sizes);
    return graph.add_tensorref(sizes, DType::Float32, weight);
  }
  double error_of(ValueRef result, const Reals& expected) {
    const ValueRef output = graph.set_output_tensor(result);
    graph.copy_into_staging(input_ref_, input);
    graph.execute();
    const std::vector<float> actual = graph.read_staging<float>(output);
    return relative_error(Reals(actual.begin(), actual.end()), expected);
  }

  ComputeGraph graph;
  std::vector<float> input;
  std::vector<float> weight;

 private:
  std::vector<float> random_values(const Sizes& sizes) {
    std::vector<float> values(static_cast<std::size_t>(
        std::reduce(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies())));
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random_);
    return values;
  }

  std::mt19937 random_;
  ValueRef input_ref_;
};

double dot(const float* left, const float* right, std::size_t count) {
  return std::inner_product(left, left + count, right, 0.0);
}

Reals softmax(Reals row) {
  for (double& value : row) value = std::exp(value);
  const double sum = std::reduce(row.begin(), row.end());
  for (double& value : row) value /= sum;
  return row;
}

template <std::size_t kRows>
double try_product(Trial& trial) {
  constexpr std::size_t kDepth = 200;
  constexpr std::size_t kColumns = 90;
  const ValueRef result = trial.graph.add_operator(
      "aten.linear.default", {trial.add_input({kRows, kDepth}), trial.add_weight({kColumns, kDepth})});
  Reals expected;
  for (std::size_t i = 0; i < kRows * kColumns; ++i) {
    expected.push_back(
        dot(&trial.input[i / kColumns * kDepth], &trial.weight[i % kColumns * kDepth], kDepth));
  }
  return trial.error_of(result, expected);
}

template <int kGroups>
double try_convolution(Trial& trial) {
  constexpr int kChannels = 24;
  constexpr int kPerGroup = kChannels / kGroups;
  constexpr int kSide = 13;
  const ValueRef result =
      trial.graph.add_operator("aten.convolution.default", {trial.add_input({1, kChannels, kSide, kSide}),
                                                            trial.add_weight({kChannels, kPerGroup, 3, 3}),
                                                            std::nullopt,
                                                            {1, 1},
                                                            {1, 1},
                                                            {1, 1},
                                                            false,
                                                            {0, 0},
                                                            kGroups});
  Reals expected;
  for (int i = 0; i < kChannels * kSide * kSide; ++i) {
    const int filter = i / (kSide * kSide);
    double& sum = expected.emplace_back();
    for (int tap = 0; tap < kPerGroup * 9; ++tap) {
      const int channel = filter / kPerGroup * kPerGroup + tap / 9;
      const int y = i / kSide % kSide + tap / 3 % 3 - 1;
      const int x = i % kSide + tap % 3 - 1;
      if (std::min(y, x) < 0 || std::max(y, x) >= kSide) continue;
      sum += trial.input.data()[(channel * kSide + y) * kSide + x] *
             trial.weight.data()[filter * kPerGroup * 9 + tap];
    }
  }
  return trial.error_of(result, expected);
}

double try_softmax(Trial& trial) {
  const ValueRef result =
      trial.graph.add_operator("aten._softmax.default", {trial.add_input({1, 1000}), -1, false});
  return trial.error_of(result, softmax({trial.input.begin(), trial.input.end()}));
}

double try_attention(Trial& trial) {
  constexpr std::size_t kLength = 50;
  constexpr std::size_t kFeatures = 64;
  const ValueRef tokens = trial.add_input({1, 1, kLength, kFeatures});
  const ValueRef values = trial.add_weight({1, 1, kLength, kFeatures});
  const ValueRef result =
      trial.graph.add_operator("aten.scaled_dot_product_attention.default", {tokens, tokens, values});
  Reals expected(kLength * kFeatures);
  for (std::size_t query = 0; query < kLength; ++query) {
    Reals scores;
    for (std::size_t key = 0; key < kLength; ++key) {
      scores.push_back(dot(&trial.input[query * kFeatures], &trial.input[key * kFeatures], kFeatures) /
                       std::sqrt(kFeatures));
    }
    scores = softmax(scores);
    for (std::size_t i = 0; i < kLength * kFeatures; ++i)
      expected[query * kFeatures + i % kFeatures] += scores[i / kFeatures] * trial.weight[i];
  }
  return trial.error_of(result, expected);
}

constexpr std::array<std::pair<const char*, double (*)(Trial&)>, 6> kTrials = {{
    {"matrix product", try_product<70>},
    {"matrix-vector product", try_product<1>},
    {"convolution", try_convolution<1>},
    {"depthwise convolution", try_convolution<24>},
    {"softmax", try_softmax},
    {"attention", try_attention},
}};

}  // namespace

std::vector<SelfTestResult> run_self_test(const Device& device) {
  std::vector<SelfTestResult> results;
  for (const bool half : {false, true}) {
    for (const auto& [name, run] : kTrials) {
      SelfTestResult& result =
          results.emplace_back(SelfTestResult{fmt::format("{} {}", half ? "fp16" : "fp32", name)});
      try {
        Trial trial({.device = device, .precision = half ? Precision::Float16 : Precision::Model});
        result.error = run(trial);
        if (result.error > (half ? 1e-2 : 1e-4)) result.failure = "wrong answer";
      } catch (const Error& error) {
        result.failure = error.what();
      }
    }
  }
  return results;
}

}  // namespace pumice::cli
