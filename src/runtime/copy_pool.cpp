#include "runtime/copy_pool.h"

#include <algorithm>
#include <cstring>
#include <system_error>
#include <utility>

#if defined(__SSE2__) || defined(_M_X64)
#include <emmintrin.h>
#define PUMICE_HAS_STREAMING_STORES
#endif

namespace pumice::runtime {
namespace {

/// Below this, the copy is over before a sleeping thread has woken.
constexpr std::size_t kLeastSharedBytes = 1 << 20;
constexpr std::size_t kCopyChunkBytes = 256 << 10;
/// More would only wait for memory.
constexpr unsigned kMostCopyHelpers = 7;

/// The device reads faster from memory than from the cores' caches, so a copy for it passes them by.
void copy_for([[maybe_unused]] CopyPool::Reader reader, std::span<const std::byte> from, std::byte* to) {
  std::size_t done = 0;
#ifdef PUMICE_HAS_STREAMING_STORES
  if (reader == CopyPool::Reader::Device && reinterpret_cast<std::uintptr_t>(to) % sizeof(__m128i) == 0) {
    for (; done + sizeof(__m128i) <= from.size(); done += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[done])));
    }
    _mm_sfence();
  }
#endif
  // Some versions of std::ranges::copy go byte by byte.
  if (done < from.size()) std::memcpy(to + done, &from[done], from.size() - done);
}

}  // namespace

CopyPool::~CopyPool() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void CopyPool::start_helpers() {
  const std::size_t count = std::min(std::thread::hardware_concurrency() / 2, kMostCopyHelpers);
  try {
    while (helpers_.size() < count) {
      helpers_.emplace_back([this] {
        std::unique_lock lock(mutex_);
        while (!stopping_) {
          from_.empty() ? wake_.wait(lock) : copy_chunks(lock);
        }
      });
    }
  } catch (const std::system_error&) {
    // Fewer threads only make it slower.
    return;
  }
}

void CopyPool::copy_chunks(std::unique_lock<std::mutex>& lock) {
  while (!from_.empty()) {
    const std::span<const std::byte> chunk = from_.first(std::min(from_.size(), kCopyChunkBytes));
    from_ = from_.subspan(chunk.size());
    std::byte* const to = std::exchange(to_, to_ + chunk.size());
    const Reader reader = reader_;
    lock.unlock();
    copy_for(reader, chunk, to);
    unfinished_bytes_ -= chunk.size();
    lock.lock();
  }
}

void CopyPool::copy(std::span<const std::byte> from, std::byte* to, Reader reader) {
  if (from.size() < kLeastSharedBytes)
    return copy_for(from.size() < kCopyChunkBytes ? Reader::Host : reader, from, to);
  if (!std::exchange(started_, true)) start_helpers();
  std::unique_lock lock(mutex_);
  from_ = from;
  to_ = to;
  reader_ = reader;
  unfinished_bytes_ = from.size();
  lock.unlock();
  wake_.notify_all();
  lock.lock();
  copy_chunks(lock);
  lock.unlock();
  // At most one chunk's time, which is less than it takes to sleep and wake.
  while (unfinished_bytes_ != 0) std::this_thread::yield();
}

}  // namespace pumice::runtime
