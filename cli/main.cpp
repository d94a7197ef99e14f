#include <CLI/CLI.hpp>
#include <cstdio>

#include "arguments.h"
#include "terminal.h"

namespace pumice::cli {
namespace {

void add_device_options(CLI::App& command, Arguments& arguments) {
  command.add_option("--device", arguments.device, "An index from `pumice devices`, or part of a name");
  command.add_flag("--json", arguments.json, "Print the report as JSON");
}

void add_model_options(CLI::App& command, Arguments& arguments) {
  command.add_option("model", arguments.model, "A .pte or .pt2 file")->required()->type_name("");
  command.add_option("--data", arguments.data_files, "A .ptd file of weights; may be repeated")
      ->allow_extra_args(false);
  command.add_option("--method", arguments.method, "The method to use, if not forward");
  command.add_option("--precision", arguments.precision, "fp16 stores float32 tensors as float16")
      ->check(CLI::IsMember({"fp16", "fp32"}));
  command.add_option("--tier", arguments.tier, "Use less of the device")
      ->check(CLI::IsMember({"full", "plain", "minimum"}));
  command.add_option("--storage", arguments.storage, "Keep tensors in this kind of memory")
      ->check(CLI::IsMember({"buffer", "texture3d", "texture2d"}));
  add_device_options(command, arguments);
}

void add_input_options(CLI::App& command, Arguments& arguments) {
  add_model_options(command, arguments);
  command
      .add_option("-i,--input", arguments.inputs, "A .npy file, or a number; one for each input, in order")
      ->allow_extra_args(false);
  command.add_flag("--steps", arguments.steps,
                   "Each .npy holds a series of inputs along its first axis, to run in turn");
  CLI::Option* expect = command
                            .add_option("--expect", arguments.expected,
                                        "A .npy file to compare an output with; one for each, in order")
                            ->allow_extra_args(false);
  command
      .add_option("--tolerance", arguments.tolerance, "The relative L2 error allowed: 1e-4, or 1e-2 in fp16")
      ->check(CLI::PositiveNumber)
      ->needs(expect);
}

void add_timing_options(CLI::App& command, Arguments& arguments) {
  add_input_options(command, arguments);
  command.add_option("--warmup", arguments.warmup_seconds, "Seconds to run before timing")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  CLI::Option* seconds = command.add_option("--seconds", arguments.seconds, "Seconds to time for")
                             ->check(CLI::NonNegativeNumber)
                             ->capture_default_str();
  command.add_option("--runs", arguments.runs, "Time this many runs")
      ->check(CLI::PositiveNumber)
      ->excludes(seconds);
}

void dispatch(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Runs PyTorch models on any Vulkan GPU.", "pumice");
  app.set_version_flag("--version", "pumice " PUMICE_VERSION);
  app.require_subcommand(0, 1);
  const auto add_command = [&](const char* name, const char* summary,
                               void (*command)(const Arguments&)) -> CLI::App& {
    return *app.add_subcommand(name, summary)->callback([&, command] { command(arguments); });
  };

  CLI::App& run = add_command("run", "Run a model on inputs from .npy files", run_command);
  add_input_options(run, arguments);
  run.add_option("-o,--output", arguments.output,
                 "A folder for output0.npy and so on, or the .npy file for a lone output");

  add_timing_options(
      add_command("bench", "Time a model, on made-up inputs unless some are given", bench_command),
      arguments);

  CLI::App& profile = add_command("profile", "Time each kernel of a model", profile_command);
  add_timing_options(profile, arguments);
  profile.add_option("--trace", arguments.trace, "Write a trace that Perfetto opens");

  CLI::App& tune = add_command(
      "tune", "Find the fastest kernels for a model here, and keep them for later loads", tune_command);
  add_input_options(tune, arguments);
  tune.add_option("--variants", arguments.variants, "How many variants of each kernel to try")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();

  CLI::App& inspect =
      add_command("inspect", "Show what a model takes, gives and needs; uses no GPU", inspect_command);
  add_model_options(inspect, arguments);
  inspect.add_flag("--plan", arguments.plan,
                   "Compile for the device, and show the kernels, layouts and memory");
  inspect.add_option("--graph", arguments.graph, "Compile for the device, and write the graph for Graphviz");

  CLI::App& devices = add_command("devices", "List the Vulkan devices", devices_command);
  add_device_options(devices, arguments);
  devices.add_flag("--check", arguments.check,
                   "Test each tier of a device, and print a report for a bug ticket");

  try {
    app.parse(argc, app.ensure_utf8(argv));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return;
  }
  if (app.get_subcommands().empty()) std::fputs(app.help().c_str(), stdout);
}

}  // namespace
}  // namespace pumice::cli

int main(int argc, char** argv) {
  try {
    pumice::cli::dispatch(argc, argv);
    if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write to standard output");
    return 0;
  } catch (const std::bad_alloc&) {
    pumice::cli::print_error("out of memory");
  } catch (const std::exception& error) {
    pumice::cli::print_error(error.what());
  }
  return 1;
}
