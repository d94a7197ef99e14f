#pragma once

#include <array>
#include <functional>

#include "runtime/copy_pool.h"
#include "runtime/tensor_memory.h"

namespace pumice::runtime {

/// Moves data to the device in batches. The host fills one batch while the device works on the one before, so
/// at most two batches of staging memory exist, whatever the size of the data.
class Uploader {
 public:
  struct Sizes {
    std::int64_t first_batch = std::int64_t{16} << 20;
    std::int64_t later_batches = std::int64_t{16} << 20;
  };

  /// `total_bytes` is how much will be uploaded, so that a small job gets a small buffer.
  Uploader(Allocator& allocator, std::int64_t total_bytes, const Sizes& sizes);

  /// `on_copied` hears of each part of `data` once it is no longer needed.
  void upload(std::span<const std::byte> data, const TensorMemory& memory,
              const std::function<void(std::span<const std::byte>)>& on_copied = {});
  /// The batch being recorded, for other work that belongs with it.
  gpu::Commands& commands();
  /// Submits the batch being recorded, if any.
  void submit();
  /// Submits, and waits for everything.
  void finish();

  std::int64_t batches() const { return batches_; }
  std::int64_t peak_staging_bytes() const { return peak_staging_bytes_; }

 private:
  struct Lane {
    gpu::Buffer staging;
    gpu::Commands commands;
    std::optional<gpu::Stream> stream;
  };
  gpu::Buffer claim_staging(std::int64_t wanted);
  Lane& lane() { return lanes_[static_cast<std::size_t>(batches_ % 2)]; }

  Allocator& allocator_;
  Sizes sizes_;
  std::int64_t remaining_bytes_;
  CopyPool copies_;
  std::array<Lane, 2> lanes_;
  bool recording_ = false;
  std::int64_t used_bytes_ = 0;
  std::int64_t batches_ = 0;
  std::int64_t peak_staging_bytes_ = 0;
};

}  // namespace pumice::runtime
