#include "runtime/host_buffer.h"

#include <algorithm>

namespace pumice::runtime {

const TensorMemory* HostBuffer::find(std::int64_t bytes) const {
  for (const SharedMemory& buffer : buffers_) {
    if (bytes <= buffer->whole.size()) return buffer.get();
  }
  return nullptr;
}

const TensorMemory& HostBuffer::reserve(Allocator& allocator, std::int64_t bytes, std::int64_t capacity) {
  if (const TensorMemory* found = find(bytes)) return *found;
  const Capabilities& capabilities = allocator.device().capabilities();
  if (!buffers_.empty()) capacity = std::max(capacity, 2 * buffers_.back()->whole.size());
  const std::int64_t size = std::max(bytes, std::min(capacity, capabilities.max_allocation_bytes));
  const gpu::Buffer buffer = allocator.buffer(round_up(size, 16), kind_);
  return *buffers_.emplace_back(cut_into_pieces(buffer, capabilities));
}

std::int64_t HostBuffer::total_bytes() const {
  std::int64_t total = 0;
  for (const SharedMemory& buffer : buffers_) total += buffer->bytes();
  return total;
}

}  // namespace pumice::runtime
