#pragma once

#include "runtime/tensor_memory.h"

namespace pumice::runtime {

/// The staging memory of one input or output. When it grows it keeps the smaller buffers, and always picks
/// the first that fits, so that commands recorded for earlier sizes stay valid. Sizes at least double, which
/// bounds the waste.
class HostBuffer {
 public:
  explicit HostBuffer(gpu::Memory kind) : kind_(kind) {}

  /// The buffer for this many bytes. If one must be made, it gets `capacity`, for the sizes that may follow.
  const TensorMemory& reserve(Allocator& allocator, std::int64_t bytes, std::int64_t capacity);
  /// Null if `reserve` would allocate.
  const TensorMemory* find(std::int64_t bytes) const;
  std::int64_t total_bytes() const;

  /// An input's: whether the caller has had the chance to fill it at its present sizes.
  bool filled = false;

 private:
  gpu::Memory kind_;
  std::vector<SharedMemory> buffers_;
};

}  // namespace pumice::runtime
