#include "runtime/uploader.h"

#include <algorithm>
#include <utility>

namespace pumice::runtime {
namespace {

constexpr std::int64_t kCopyAlignment = 16;

}  // namespace

Uploader::Uploader(Allocator& allocator, std::int64_t total_bytes, const Sizes& sizes)
    : allocator_(allocator), sizes_(sizes), remaining_bytes_(total_bytes) {}

gpu::Commands& Uploader::commands() {
  Lane& current = lane();
  if (!recording_) {
    if (!current.stream) current.stream.emplace(allocator_.device());
    current.stream->wait();
    // Dropping the old commands frees the scratch tensors that only they still held.
    current.commands = {};
    current.commands = gpu::Commands(allocator_.device());
    recording_ = true;
    used_bytes_ = 0;
  }
  return current.commands;
}

gpu::Buffer Uploader::claim_staging(std::int64_t wanted) {
  if (recording_ && used_bytes_ > 0 && used_bytes_ >= lane().staging.size()) submit();
  commands();
  gpu::Buffer& staging = lane().staging;
  if (used_bytes_ == 0) {
    const std::int64_t threshold = batches_ == 0 ? sizes_.first_batch : sizes_.later_batches;
    const std::int64_t size =
        round_up(std::min(threshold, std::max(remaining_bytes_, wanted)), kCopyAlignment);
    if (staging.size() < size || staging.size() > round_up(threshold, kCopyAlignment)) {
      staging = {};
      staging = allocator_.buffer(size, gpu::Memory::Upload);
      peak_staging_bytes_ =
          std::max(peak_staging_bytes_, lanes_[0].staging.size() + lanes_[1].staging.size());
    }
  }
  gpu::Buffer claimed = staging.slice(used_bytes_, std::min(wanted, staging.size() - used_bytes_));
  used_bytes_ += round_up(claimed.size(), kCopyAlignment);
  remaining_bytes_ -= round_up(claimed.size(), kCopyAlignment);
  return claimed;
}

void Uploader::upload(std::span<const std::byte> data, const TensorMemory& memory,
                      const std::function<void(std::span<const std::byte>)>& on_copied) {
  for (const gpu::Buffer& piece : memory.pieces) {
    for (std::int64_t offset = 0; offset < piece.size() && !data.empty();) {
      const gpu::Buffer staging =
          claim_staging(std::min<std::int64_t>(piece.size() - offset, std::ssize(data)));
      const std::span<const std::byte> part = data.first(static_cast<std::size_t>(staging.size()));
      copies_.copy(part, staging.host().data(), CopyPool::Reader::Device);
      commands().copy(staging, piece.slice(offset, staging.size()));
      if (on_copied) on_copied(part);
      data = data.subspan(part.size());
      offset += staging.size();
    }
  }
}

void Uploader::submit() {
  if (!std::exchange(recording_, false)) return;
  Lane& current = lane();
  current.commands.finish();
  current.stream->submit(current.commands);
  ++batches_;
}

void Uploader::finish() {
  submit();
  for (Lane& each : lanes_) {
    if (each.stream) each.stream->wait();
    each.commands = {};
  }
}

}  // namespace pumice::runtime
