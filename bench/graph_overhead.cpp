// What a run costs when there is nearly nothing to compute, from host input to host output.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cstring>

#include "pumice/compute_graph.h"
#include "timing.h"

namespace {

void report(std::string_view name, double seconds, const std::function<void(std::int64_t)>& work) {
  const bench::Times times = bench::time_repeatedly(seconds, work);
  fmt::println("{:<32} median {:7.2f} us   p90 {:7.2f} us", name, times.median, times.p90);
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Times runs of a graph of one operator.");
  double seconds = 1;
  app.add_option("--seconds", seconds, "How long to time each case")->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);

  constexpr std::int64_t kLength = 256;
  const pumice::Device device = pumice::Device::shared();
  fmt::println("{}", device.info().name);
  for (const bool dynamic : {false, true}) {
    pumice::ComputeGraph graph({.device = device});
    const auto x = graph.add_input_tensor({kLength}, pumice::DType::Float32,
                                          {.dynamic_dims = dynamic ? std::vector{0} : std::vector<int>{}});
    const auto y = graph.set_output_tensor(graph.add_operator("aten.neg.default", {x}));
    const std::vector<float> input(kLength, 1);
    std::vector<float> output(kLength);
    const auto length_at = [&](std::int64_t turn) { return dynamic ? kLength - turn % 100 : kLength; };

    report(dynamic ? "resize and run" : "run", seconds, [&](std::int64_t turn) {
      const auto length = static_cast<std::size_t>(length_at(turn));
      output[length - 1] = 0;
      graph.resize_input(0, {length_at(turn)});
      graph.copy_into_staging(x, std::span(input).first(length));
      graph.execute();
      graph.copy_from_staging(y, std::as_writable_bytes(std::span(output).first(length)));
      if (output[length - 1] != -1) throw pumice::Error(pumice::ErrorKind::Internal, "the result is wrong");
    });
    if (!dynamic) continue;
    report("resize alone", seconds / 10, [&](std::int64_t turn) {
      graph.resize_input(0, {length_at(turn)});
      graph.propagate_resize();
    });
  }

  for (const std::int64_t images : {1, 4, 16}) {
    pumice::ComputeGraph graph({.device = device});
    const auto x = graph.add_input_tensor({images, 3, 224, 224}, pumice::DType::Float32);
    const std::vector<float> input(static_cast<std::size_t>(graph.numel_of(x)), 1);
    const std::size_t bytes = input.size() * sizeof(float);
    report(fmt::format("copy in {} kB", bytes / 1000), seconds / 5,
           [&](std::int64_t) { graph.copy_into_staging(x, input); });
    report("  with memcpy", seconds / 5,
           [&](std::int64_t) { std::memcpy(graph.staging_memory(x).data(), input.data(), bytes); });
  }
} catch (const pumice::Error& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
