// An encoder of MiniLM-L6's shape with a dynamic length, against the same encoder compiled for each length.

#include <fmt/base.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <random>

#include "pumice/compute_graph.h"
#include "timing.h"

namespace {

using pumice::ComputeGraph;
using pumice::DType;
using pumice::ValueRef;

constexpr std::int64_t kWidth = 384;
constexpr std::int64_t kHeads = 12;
constexpr std::int64_t kLongest = 512;

class Encoder {
 public:
  Encoder(const pumice::GraphOptions& options, std::int64_t length, bool dynamic,
          std::shared_ptr<const std::vector<float>> noise, int layers)
      : graph_(options), noise_(std::move(noise)) {
    input_ = graph_.add_input_tensor(
        {1, length, kWidth}, DType::Float32,
        {.dynamic_dims = dynamic ? std::vector{1} : std::vector<int>{}, .max_sizes = {1, kLongest, kWidth}});
    ValueRef x = input_;
    for (int layer = 0; layer < layers; ++layer) {
      const ValueRef attended = call("scaled_dot_product_attention.default", {heads(x), heads(x), heads(x)});
      x = add_and_normalise(
          x, linear(call("reshape.default", {call("transpose.int", {attended, 1, 2}), {1, -1, kWidth}}),
                    kWidth));
      x = add_and_normalise(x, linear(call("gelu.default", {linear(x, 4 * kWidth)}), kWidth));
    }
    output_ = graph_.set_output_tensor(call("mean.dim", {x, {1}}));
  }

  std::vector<float> run(std::int64_t length) {
    graph_.resize_input(0, {1, length, kWidth});
    graph_.copy_into_staging(input_, std::span(*noise_).first(static_cast<std::size_t>(length * kWidth)));
    graph_.execute();
    return graph_.read_staging<float>(output_);
  }

  std::int64_t plans() const { return graph_.stats().plans; }

 private:
  ValueRef call(const std::string& name, const std::vector<pumice::Argument>& arguments) {
    return graph_.add_operator("aten." + name, arguments);
  }
  /// Each starts further into the noise, so no two are the same.
  ValueRef weight(const pumice::Sizes& sizes) {
    return graph_.add_tensorref(sizes, DType::Float32,
                                {std::as_bytes(std::span(*noise_).subspan(++weights_)), noise_});
  }
  ValueRef linear(ValueRef x, std::int64_t features) {
    return call("linear.default", {x, weight({features, graph_.size_at(-1, x)}), weight({features})});
  }
  ValueRef heads(ValueRef x) {
    return call("transpose.int",
                {call("view.default", {linear(x, kWidth), {1, -1, kHeads, kWidth / kHeads}}), 1, 2});
  }
  ValueRef add_and_normalise(ValueRef x, ValueRef change) {
    return call("layer_norm.default",
                {call("add.Tensor", {x, change}), {kWidth}, weight({kWidth}), weight({kWidth})});
  }

  ComputeGraph graph_;
  std::shared_ptr<const std::vector<float>> noise_;
  std::size_t weights_ = 0;
  ValueRef input_;
  ValueRef output_;
};

double relative_difference(const std::vector<float>& actual, const std::vector<float>& expected) {
  double error = 0;
  double norm = 0;
  for (std::size_t index = 0; index < expected.size(); ++index) {
    error += std::pow(actual[index] - expected[index], 2);
    norm += std::pow(expected[index], 2);
  }
  return std::sqrt(error / norm);
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Times one graph on many lengths, against a graph for each.");
  std::vector<std::int64_t> lengths = {100, 9, 33, 64, 200, 311, 500};
  double seconds = 0.2;
  int layers = 6;
  bool half = false;
  app.add_option("--lengths", lengths, "The dynamic graph is compiled on the first")
      ->check(CLI::Range(std::int64_t{1}, kLongest));
  app.add_option("--seconds", seconds, "How long to time each case")->check(CLI::PositiveNumber);
  app.add_option("--layers", layers)->check(CLI::Range(1, 48));
  app.add_flag("--fp16", half);
  CLI11_PARSE(app, argc, argv);

  const auto noise = std::make_shared<std::vector<float>>(5 * kWidth * kWidth);
  std::mt19937 random(1);
  for (float& value : *noise) value = std::normal_distribution<float>(0, 0.05F)(random);
  const pumice::GraphOptions options = {
      .device = pumice::Device::shared(),
      .precision = half ? pumice::Precision::Float16 : pumice::Precision::Model,
      .weights = pumice::WeightStore()};
  Encoder dynamic(options, lengths[0], true, noise, layers);
  fmt::println("{:>6} {:>11} {:>9} {:>6} {:>11}", "length", "dynamic us", "exact us", "ratio", "difference");
  double dynamic_total = 0;
  double exact_total = 0;
  for (const std::int64_t length : lengths) {
    Encoder exact(options, length, false, noise, layers);
    const double difference = relative_difference(dynamic.run(length), exact.run(length));
    const double dynamic_time =
        bench::time_repeatedly(seconds, [&](std::int64_t) { dynamic.run(length); }).median;
    const double exact_time =
        bench::time_repeatedly(seconds, [&](std::int64_t) { exact.run(length); }).median;
    fmt::println("{:>6} {:>11.0f} {:>9.0f} {:>6.2f} {:>11.1e}", length, dynamic_time, exact_time,
                 dynamic_time / exact_time, difference);
    dynamic_total += dynamic_time;
    exact_total += exact_time;
  }
  fmt::println("{:>6} {:>11.0f} {:>9.0f} {:>6.2f}   {} plans", "all", dynamic_total, exact_total,
               dynamic_total / exact_total, dynamic.plans());
} catch (const pumice::Error& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
