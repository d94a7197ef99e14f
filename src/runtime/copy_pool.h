#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

namespace pumice::runtime {

/// Copies memory, with helper threads where there is so much that one core would hold up the device. They
/// start on the first such copy and sleep between copies. The caller works too, so a helper that wakes late
/// costs nothing.
class CopyPool {
 public:
  CopyPool() = default;
  CopyPool(const CopyPool&) = delete;
  CopyPool& operator=(const CopyPool&) = delete;
  ~CopyPool();

  /// Who reads a copy next.
  enum class Reader : std::uint8_t { Host, Device };

  /// One thread calls this at a time.
  void copy(std::span<const std::byte> from, std::byte* to, Reader reader);

 private:
  void start_helpers();
  void copy_chunks(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable wake_;
  /// What no thread has claimed yet.
  std::span<const std::byte> from_;
  std::byte* to_ = nullptr;
  Reader reader_ = Reader::Host;
  bool stopping_ = false;
  std::atomic<std::size_t> unfinished_bytes_ = 0;
  bool started_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace pumice::runtime
