// Times a model through the C API, and saves its outputs for checking.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "pumice/c_api.h"
#include "pumice/host_tensor.h"
#include "timing.h"

namespace {

struct Arguments {
  std::string model;
  std::vector<std::string> inputs;
  std::filesystem::path folder = ".";
  bool float16 = false;
  double seconds = 0.5;
};

void check(pumice_status status) {
  if (status != PUMICE_OK) throw std::runtime_error(pumice_last_error());
}

void measure(const Arguments& arguments) {
  pumice_options options{};
  options.float16 = arguments.float16 ? 1 : 0;
  pumice_model* loaded = nullptr;
  check(pumice_model_load(arguments.model.c_str(), &options, &loaded));
  const std::unique_ptr<pumice_model, decltype(&pumice_model_free)> model(loaded, pumice_model_free);

  std::vector<pumice::HostTensor> tensors;
  for (const std::string& path : arguments.inputs) tensors.push_back(pumice::load_npy(path));
  std::vector<pumice_value> inputs;
  for (const pumice::HostTensor& tensor : tensors) {
    pumice_value& input = inputs.emplace_back();
    input.kind = PUMICE_KIND_TENSOR;
    input.dtype = static_cast<pumice_dtype>(tensor.dtype());
    input.rank = tensor.sizes().size();
    input.sizes = tensor.sizes().data();
    input.data = tensor.bytes().data();
  }
  const auto run = [&] {
    pumice_outputs* outputs = nullptr;
    check(pumice_model_run(model.get(), nullptr, inputs.data(), inputs.size(), &outputs));
    return std::unique_ptr<pumice_outputs, decltype(&pumice_outputs_free)>(outputs, pumice_outputs_free);
  };
  run();
  const bench::Times times = bench::time_repeatedly(arguments.seconds, [&](std::int64_t) { run(); });

  const auto outputs = run();
  for (std::size_t index = 0; const pumice_value* output = pumice_outputs_at(outputs.get(), index); ++index) {
    pumice::save_npy(
        arguments.folder / fmt::format("output{}.npy", index),
        {output->data, static_cast<pumice::DType>(output->dtype), {output->sizes, output->rank}});
  }
  fmt::print("{}\n", times.median / 1000);
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app(
      "Prints the median milliseconds of pumice_model_run, for a model that takes and returns tensors");
  Arguments arguments;
  app.add_option("model", arguments.model)->required();
  app.add_option("-i,--input", arguments.inputs, "A .npy file for each input");
  app.add_option("-o,--output", arguments.folder, "The folder for the outputs");
  app.add_flag("--fp16", arguments.float16);
  app.add_option("--seconds", arguments.seconds, "Of warm-up, and again of timing")
      ->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);
  try {
    measure(arguments);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
