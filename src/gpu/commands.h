#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "gpu/memory.h"
#include "gpu/pipeline.h"

namespace pumice::gpu {

/// What a shader's `layout(binding = i)` refers to. A buffer serves as a storage or a uniform block, and an
/// image as a storage or a sampled one, as the shader declares.
using Binding = std::variant<Buffer, Image>;

using Groups = std::array<std::uint32_t, 3>;

/// Slots for the device's clock. Needs `Capabilities::timestamps`.
class Timestamps {
 public:
  Timestamps() = default;
  Timestamps(const Device& device, int count);

  /// Nanoseconds from the first slot to each. All must have been written, by commands that have finished.
  std::vector<double> read() const;

 private:
  friend class Commands;
  struct State;
  std::shared_ptr<State> state_;
};

/// A command buffer, recorded once by one thread and then submitted any number of times. Commands may overlap
/// unless a barrier separates them. It owns its descriptor sets, and keeps alive all that it uses.
class Commands {
 public:
  Commands() = default;

  /// Begins recording.
  explicit Commands(const Device& device);

  explicit operator bool() const { return state_ != nullptr; }

  /// `bindings[i]` is for binding i; those that the shader does not declare are ignored. A mismatch with the
  /// shader or a limit is an error, and records nothing.
  void dispatch(const Pipeline& pipeline, std::span<const Binding> bindings, const Groups& groups,
                std::span<const std::byte> push_constants = {});

  /// Takes the group counts from the first three words of `groups` when it runs.
  void dispatch_indirect(const Pipeline& pipeline, std::span<const Binding> bindings, const Buffer& groups,
                         std::span<const std::byte> push_constants = {});

  /// Everything before is finished and visible to everything after.
  void barrier();

  /// The same between dispatches alone, for what they write to buffers and images. It costs less.
  void kernel_barrier();

  /// Copies all of `from` to the start of `to`. Texels are tightly packed in a buffer.
  void copy(const Buffer& from, const Buffer& to);
  void copy(const Buffer& from, const Image& to);
  void copy(const Image& from, const Buffer& to);

  /// `buffer` must start at a multiple of 4 bytes; its size is rounded up to one.
  void fill(const Buffer& buffer, std::uint32_t word);

  /// Clears all slots. It must come before they are written, in each run.
  void reset(const Timestamps& timestamps);

  /// Writes a slot when all commands before it have finished.
  void timestamp(const Timestamps& timestamps, int slot);

  /// Ends recording, with a barrier that also shows the results to the host and to later submissions.
  void finish();

  VkCommandBuffer handle() const;
  bool finished() const;

 private:
  friend class Stream;
  struct State;
  std::shared_ptr<State> state_;
};

/// Submits commands and waits for them. One thread uses a stream at a time; any number of streams share the
/// device's queue, in the order of their submissions. Once warm, neither call allocates.
class Stream {
 public:
  explicit Stream(const Device& device);
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;

  /// Waits for what is still running.
  ~Stream();

  /// Returns at once. Several submissions may precede a wait, but commands must not be submitted again until
  /// their last submission has been waited for.
  void submit(std::span<const Commands> commands, const VulkanSemaphores& semaphores = {});
  void submit(const Commands& commands, const VulkanSemaphores& semaphores = {}) {
    submit({&commands, 1}, semaphores);
  }

  /// Waits for all of this stream's submissions: polls for a few milliseconds, then blocks.
  void wait();

  /// Waits for at most `seconds`, which may be zero. Returns whether all is finished.
  bool wait_for(double seconds);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Finishes `commands`, submits them and waits.
void run_once(const Device& device, Commands& commands);

}  // namespace pumice::gpu
