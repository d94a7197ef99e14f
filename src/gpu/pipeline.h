#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "pumice/device.h"

namespace pumice::gpu {

inline constexpr std::size_t kMaxPushBytes = 128;

/// A compute shader with entry point `main`. Its bindings, all in set 0, are read from the shader itself.
struct Shader {
  std::string name{};  ///< For messages only.
  /// Complete GLSL, from `#version` on. `#include "x.glsl"` finds the shaders embedded in the library.
  std::string glsl{};
  std::vector<std::uint32_t> spirv{};           ///< Used if `glsl` is empty.
  std::vector<std::uint32_t> specialization{};  ///< The bits of constants 0, 1, 2 and so on.
};

struct PipelineState;

/// A compiled shader. If it uses subgroup operations or cooperative matrices, and its workgroup's width is a
/// multiple of `Capabilities::subgroup_size`, it runs in full subgroups of that size.
class Pipeline {
 public:
  Pipeline() = default;

  /// Compiles on the calling thread. Bad GLSL or SPIR-V is an InvalidArgument error, and a shader beyond the
  /// device's capabilities an Unsupported one. Equal shaders share one pipeline while it lives.
  Pipeline(const Device& device, const Shader& shader);

  explicit operator bool() const { return state_ != nullptr; }
  bool operator==(const Pipeline&) const = default;

  /// After specialisation.
  std::array<std::uint32_t, 3> workgroup() const;

  const PipelineState& state() const { return *state_; }

 private:
  std::shared_ptr<const PipelineState> state_;
};

/// Compiles shaders on all cores, in order, while the caller goes on. Destroying it skips those not yet
/// begun.
class PipelineBatch {
 public:
  PipelineBatch(const Device& device, std::vector<Shader> shaders);
  PipelineBatch(PipelineBatch&&) noexcept;
  PipelineBatch& operator=(PipelineBatch&&) noexcept;
  ~PipelineBatch();

  /// Waits for one shader, and throws its error if it failed. The others are unaffected.
  Pipeline get(std::size_t index);

  /// Waits for all. Calls `progress(done, total)` on this thread every 50 ms or so; it may throw to stop
  /// waiting.
  void wait(const std::function<void(std::size_t, std::size_t)>& progress = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pumice::gpu
