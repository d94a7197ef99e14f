#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "workload.h"

namespace pumice::cli {
namespace {

bool has_npy_form(const Output& output) {
  return !std::holds_alternative<std::monostate>(output) && !std::holds_alternative<std::string>(output);
}

/// Files are named by position alone: no name from a model reaches the file system.
std::vector<std::filesystem::path> prepare_paths(const std::filesystem::path& target, std::size_t count) {
  if (target.empty()) return std::vector<std::filesystem::path>(count);
  const bool is_file = target.extension() == ".npy" && !std::filesystem::is_directory(target);
  if (is_file && count != 1) {
    throw Error(ErrorKind::InvalidArgument,
                fmt::format("the model has {} outputs, so -o must name a folder", count));
  }
  const std::filesystem::path folder = is_file ? target.parent_path() : target;
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  if (error)
    throw Error(ErrorKind::Io,
                fmt::format("cannot create the folder {}: {}", folder.string(), error.message()));
  std::vector<std::filesystem::path> paths;
  for (std::size_t i = 0; i < count; ++i)
    paths.push_back(is_file ? target : folder / fmt::format("output{}.npy", i));
  return paths;
}

std::string preview(const HostTensor& tensor) {
  constexpr std::int64_t kShown = 8;
  const std::int64_t count = std::ssize(tensor.bytes()) / size_of(tensor.dtype());
  const std::int64_t shown = std::min(count, kShown);
  const TensorView first{tensor.bytes().data(), tensor.dtype(), {&shown, 1}};
  const std::string text =
      is_floating(tensor.dtype())
          ? fmt::format("{:.5g}", fmt::join(HostTensor(first, DType::Float64).elements<double>(), " "))
          : fmt::to_string(fmt::join(HostTensor(first, DType::Int64).elements<std::int64_t>(), " "));
  return count > shown ? text + " ..." : text;
}

}  // namespace

void run_command(const Arguments& arguments) {
  Workload workload(arguments, false);
  const std::vector<Output> outputs = workload.run_from_start();
  const auto paths = prepare_paths(arguments.output, outputs.size());

  Json report = {{"device", workload.model().device().info().name}, {"outputs", Json::array()}};
  std::vector<std::vector<std::string>> rows;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Json& entry = report["outputs"].emplace_back();
    std::vector<std::string>& row = rows.emplace_back(1, fmt::format("output {}", i));
    if (!has_npy_form(outputs[i])) {
      const auto* text = std::get_if<std::string>(&outputs[i]);
      if (text != nullptr) entry = *text;
      row.push_back(text != nullptr ? *text : "None");
      continue;
    }
    const HostTensor tensor = as_tensor(outputs[i]);
    entry = {{"dtype", name_of(tensor.dtype())}, {"sizes", tensor.sizes()}};
    if (!paths[i].empty()) {
      save_npy(paths[i], tensor.view());
      entry["file"] = paths[i].string();
    }
    row.insert(row.end(), {describe_tensor(tensor), paths[i].empty() ? preview(tensor) : paths[i].string()});
  }

  const Comparison comparison(arguments, workload.model(), outputs);
  if (arguments.json) {
    comparison.add_to(report);
    print_json(report);
  } else {
    print_table(rows, "<<<");
    comparison.print();
  }
  comparison.require_match();
}

}  // namespace pumice::cli
