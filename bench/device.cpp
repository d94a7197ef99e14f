// Measures what the device can do through Pumice's GPU layer: the limits that model timings are judged
// against.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>
#include <nlohmann/json.hpp>

#include "gpu/commands.h"
#include "pumice/error.h"

namespace pumice::gpu {
namespace {

using Json = nlohmann::ordered_json;

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The first part of the time warms the clock.
double median_seconds(const std::function<void()>& work, double duration = 0.3) {
  std::vector<double> times;
  for (double total = 0; total < duration; total += times.back()) times.push_back(seconds_of(work));
  std::ranges::sort(times);
  return times[times.size() / 2];
}

double median_seconds(const Device& device, const std::function<void(Commands&)>& record,
                      double duration = 0.3) {
  Commands commands(device);
  record(commands);
  commands.finish();
  Stream stream(device);
  return median_seconds(
      [&] {
        stream.submit(commands);
        stream.wait();
      },
      duration);
}

Json describe(const FragmentLayout& layout) {
  Json result;
  for (const auto [row, column] : layout.lane_bits) result["lane_bits"].push_back({row, column});
  for (const auto [row, column] : layout.element_bits) result["element_bits"].push_back({row, column});
  return result;
}

Json measure(const DeviceOptions& options) {
  std::optional<Device> opened;
  Json result;
  result["open_ms"] = 1e3 * seconds_of([&] { opened.emplace(options); });
  const Device& device = *opened;
  result["device"] = device.info().name;
  result["driver"] = device.info().driver;
  result["compute_units"] = device.capabilities().compute_units;
  result["subgroup_size"] = device.capabilities().subgroup_size;
  for (const MatrixUnit& unit : device.capabilities().matrix_units) {
    result["matrix_units"][fmt::format("{} {}x{}x{}", name_of(unit.operand), unit.m, unit.n, unit.k)] = {
        {"a", describe(unit.a)}, {"b", describe(unit.b)}, {"c", describe(unit.c)}};
  }

  const Pipeline copy(device, {.name = "copy", .glsl = R"(#version 450
    layout(local_size_x = 128) in;
    layout(binding = 0) readonly buffer From { vec4 from[]; };
    layout(binding = 1) writeonly buffer To { vec4 to[]; };
    void main() {
      const uint i = gl_GlobalInvocationID.y * 128 + gl_GlobalInvocationID.x + gl_WorkGroupID.z * 128 * 256;
      to[i] = from[i];
    })"});
  constexpr std::int64_t kBlockBytes = 16 * 128 * 256;
  const auto kernel_copy = [&](const Buffer& from, const Buffer& to) {
    return [=](Commands& commands) {
      commands.dispatch(copy, std::vector<Binding>{from, to},
                        {1, 256, static_cast<std::uint32_t>(from.size() / kBlockBytes)});
    };
  };

  const std::int64_t large = std::min<std::int64_t>(device.capabilities().max_binding_bytes, 1 << 30);
  const Buffer first(device, large);
  const Buffer second(device, large);
  result["memory_gb_per_s"] =
      2e-9 * static_cast<double>(large) / median_seconds(device, kernel_copy(first, second), 1.0);

  const double empty = median_seconds(device, [](Commands&) {});
  result["submit_and_wait_us"] = 1e6 * empty;
  constexpr int kChain = 200;
  result["dependent_dispatch_us"] =
      1e6 / kChain *
      (median_seconds(device,
                      [&](Commands& commands) {
                        for (int link = 0; link < kChain; ++link) {
                          commands.dispatch(copy, std::vector<Binding>{first, second}, {1, 1, 1});
                          commands.kernel_barrier();
                        }
                      }) -
       empty);

  // One image's worth of bytes from the host to a kernel, and back.
  const std::vector<std::byte> input(kBlockBytes, std::byte{1});
  std::vector<std::byte> output(kBlockBytes);
  for (const auto& [name, memory] : {std::pair("upload", Memory::Upload),
                                     {"readback", Memory::Readback},
                                     {"parameters", Memory::Parameters}}) {
    const Buffer staging(device, kBlockBytes, memory);
    Json& row = result["half_mib_through"][name];
    row["host_write_us"] =
        1e6 * median_seconds([&] { std::memcpy(staging.host().data(), input.data(), input.size()); }, 0.05);
    row["kernel_read_us"] = 1e6 * (median_seconds(device, kernel_copy(staging, second)) - empty);
    row["transfer_read_us"] =
        1e6 * (median_seconds(device, [&](Commands& commands) { commands.copy(staging, second); }) - empty);
    row["kernel_write_us"] =
        1e6 * (median_seconds(device, kernel_copy(first.slice(0, kBlockBytes), staging)) - empty);
    row["host_read_us"] =
        1e6 * median_seconds([&] { std::memcpy(output.data(), staging.host().data(), output.size()); }, 0.05);
  }
  return result;
}

}  // namespace
}  // namespace pumice::gpu

int main(int argc, char** argv) {
  CLI::App app("Prints a device's measured limits as JSON");
  pumice::DeviceOptions options;
  app.add_option("--device", options.device, "An index, or part of a name");
  CLI11_PARSE(app, argc, argv);
  try {
    fmt::print("{}\n", pumice::gpu::measure(options).dump());
  } catch (const pumice::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
