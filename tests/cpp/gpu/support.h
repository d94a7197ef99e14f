#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "gpu/commands.h"
#include "pumice/error.h"

namespace pumice::gpu::test {

inline DeviceOptions checked_options(Tier tier = Tier::Full) { return {.tier = tier, .poison = true}; }

/// One device for each tier, kept open for the whole program.
inline const Device& device_at(Tier tier = Tier::Full) {
  static std::array<std::optional<Device>, 3> devices;
  auto& device = devices.at(static_cast<std::size_t>(tier));
  if (!device) device = Device::shared(checked_options(tier));
  return *device;
}

/// Matches a function that throws an error of that kind, with `text` in its message.
inline auto Fails(ErrorKind kind, const std::string& text = "") {
  return ::testing::Throws<Error>(
      ::testing::AllOf(::testing::Property(&Error::kind, kind),
                       ::testing::Property(&Error::what, ::testing::HasSubstr(text))));
}

template <typename Value>
Buffer buffer_of(const Device& device, const std::vector<Value>& values, Memory memory = Memory::Readback) {
  const auto bytes = std::as_bytes(std::span(values));
  Buffer buffer(device, std::ssize(bytes), memory);
  std::ranges::copy(bytes, buffer.host().begin());
  buffer.flush();
  return buffer;
}

template <typename Value>
std::vector<Value> contents(const Buffer& buffer) {
  buffer.invalidate();
  std::vector<Value> values(buffer.host().size() / sizeof(Value));
  std::memcpy(values.data(), buffer.host().data(), buffer.host().size());
  return values;
}

/// A shader with an int array `data` at binding 0, and the invocation's number in `i`.
inline Shader int_shader(const std::string& body,
                         const std::string& declarations = "layout(local_size_x = 1) in;") {
  return {.name = "test",
          .glsl = "#version 450\n" + declarations + "\nlayout(binding = 0) buffer Data { int data[]; };\n" +
                  "void main() {\nconst int i = int(gl_GlobalInvocationID.x);\n" + body + "\n}\n"};
}

inline std::vector<int> run_on(const Device& device, const Pipeline& pipeline,
                               const std::vector<int>& values) {
  const Buffer data = buffer_of(device, values);
  Commands commands(device);
  commands.dispatch(pipeline, std::vector<Binding>{data},
                    {static_cast<std::uint32_t>(values.size()) / pipeline.workgroup()[0], 1, 1});
  run_once(device, commands);
  return contents<int>(data);
}

class TemporaryFolder {
 public:
  TemporaryFolder() { std::filesystem::create_directories(path_); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

  std::vector<std::filesystem::path> files() const {
    std::vector<std::filesystem::path> found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(path_)) {
      if (entry.is_regular_file()) found.push_back(entry.path());
    }
    return found;
  }

 private:
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / ("pumice tést " + std::to_string(std::random_device()()));
};

/// Sets an environment variable, or removes it if `value` is null, until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    assign(value);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { assign(before_ ? before_->c_str() : nullptr); }

 private:
  void assign(const char* value) const { value != nullptr ? setenv(name_, value, 1) : unsetenv(name_); }

  const char* name_;
  std::optional<std::string> before_;
};

}  // namespace pumice::gpu::test
