#pragma once

#include <atomic>

#include "runtime/tensor_memory.h"

namespace pumice::runtime {

/// The staging memory of one input or output. When it grows it keeps the smaller buffers, and always picks
/// the first that fits, so that commands recorded for earlier sizes stay valid. Sizes at least double, which
/// bounds the waste. A large output may be lent to the caller, and runs go to another buffer until it is
/// back.
class HostBuffer {
 public:
  explicit HostBuffer(gpu::Memory kind) : kind_(kind) {}

  /// The buffer for this many bytes. If one must be made, it gets `capacity`, for the sizes that may follow.
  const TensorMemory& reserve(Allocator& allocator, std::int64_t bytes, std::int64_t capacity);
  /// Null if `reserve` would allocate.
  const TensorMemory* find(std::int64_t bytes) const;
  std::int64_t total_bytes() const;

  /// The memory that `find` gives, for as long as the caller holds it. Null where a copy is the better way.
  std::shared_ptr<std::byte> lend(std::int64_t bytes);
  /// Precedes a run. Until the next call, `find` passes over the buffers that are on loan now.
  void set_aside_loans();

  /// An input's: whether the caller has had the chance to fill it at its present sizes.
  bool filled = false;

 private:
  struct Entry {
    SharedMemory memory;
    /// Any thread may end a loan, even after the graph is gone.
    std::shared_ptr<std::atomic<bool>> on_loan = std::make_shared<std::atomic<bool>>(false);
    bool set_aside = false;
  };

  const Entry* entry_for(std::int64_t bytes) const;

  gpu::Memory kind_;
  std::vector<Entry> entries_;
};

}  // namespace pumice::runtime
