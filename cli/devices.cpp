#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "self_test.h"
#include "workload.h"

namespace pumice::cli {
namespace {

Json json_of_device(const DeviceInfo& device) {
  return {{"index", device.index},           {"name", device.name},
          {"kind", name_of(device.kind)},    {"driver", device.driver},
          {"vulkan", device.vulkan_version}, {"memory_bytes", device.memory_bytes}};
}

void print_devices(const std::vector<DeviceInfo>& devices) {
  std::vector<std::vector<std::string>> rows = {{"index", "name", "kind", "memory", "Vulkan", "driver"}};
  for (const DeviceInfo& device : devices) {
    rows.push_back({fmt::to_string(device.index), device.name, std::string(name_of(device.kind)),
                    format_bytes(device.memory_bytes), device.vulkan_version, device.driver});
  }
  print_table(rows, "><<><<");
}

std::vector<std::string> features_of(const Capabilities& device) {
  std::vector<std::string> features;
  for (const auto& [present, name] : {std::pair(device.float16, "float16"),
                                      {device.int8, "int8"},
                                      {device.int64, "int64"},
                                      {device.float64, "float64"},
                                      {device.integer_dot_product, "integer dot products"}}) {
    if (present) features.emplace_back(name);
  }
  if (device.subgroup_shuffle) features.push_back(fmt::format("subgroups of {}", device.subgroup_size));
  for (const MatrixUnit& unit : device.matrix_units) {
    features.push_back(fmt::format("{}x{}x{} {} matrices", unit.m, unit.n, unit.k, name_of(unit.operand)));
  }
  features.push_back(fmt::format("{} of shared memory", format_bytes(device.max_shared_bytes)));
  features.push_back(fmt::format("bindings of {}", format_bytes(device.max_binding_bytes)));
  return features;
}

void check_device(const Arguments& arguments) {
  Json report = {{"pumice", PUMICE_VERSION}};
  int failures = 0;
  for (const Tier tier : {Tier::Full, Tier::Plain, Tier::Minimum}) {
    const Device device({.device = arguments.device, .tier = tier});
    if (tier == Tier::Full && !arguments.json) {
      fmt::println("pumice {}", PUMICE_VERSION);
      print_devices({device.info()});
    }
    report["device"] = json_of_device(device.info());
    const std::vector<std::string> features = features_of(device.capabilities());
    Json& entry = report["tiers"][std::string(name_of(tier))] = {{"features", features}};
    std::vector<std::vector<std::string>> rows;
    for (const SelfTestResult& result : run_self_test(device)) {
      failures += result.failure.empty() ? 0 : 1;
      entry["tests"].push_back(
          {{"name", result.name}, {"relative_error", result.error}, {"failure", result.failure}});
      rows.push_back({"  " + result.name, fmt::format("{:.1e}", result.error),
                      result.failure.empty() ? "ok" : "FAILED: " + result.failure});
    }
    if (arguments.json) continue;
    fmt::println("\ntier {}: {}", name_of(tier), fmt::join(features, ", "));
    print_table(rows, "<<<");
    std::fflush(stdout);
  }
  report["passed"] = failures == 0;
  if (arguments.json) print_json(report);
  if (failures > 0)
    throw Error(ErrorKind::Driver, fmt::format("{} of the tests failed on this device", failures));
}

}  // namespace

void devices_command(const Arguments& arguments) {
  if (arguments.check) return check_device(arguments);
  const std::vector<DeviceInfo> devices =
      arguments.device.empty() ? Device::list() : std::vector{Device(device_options(arguments)).info()};
  Json report = Json::array();
  for (const DeviceInfo& device : devices) report.push_back(json_of_device(device));
  if (arguments.json) {
    print_json(report);
  } else {
    print_devices(devices);
  }
}

}  // namespace pumice::cli
