#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pumice::gpu {

/// A 128-bit hash of several strings, in which their boundaries count.
using Digest = std::array<std::uint64_t, 2>;
Digest digest(std::initializer_list<std::string_view> parts);

/// The bytes of a contiguous range of plain values.
template <typename Range>
std::string_view bytes_of(const Range& range) {
  return {reinterpret_cast<const char*>(std::data(range)), std::size(range) * sizeof(*std::data(range))};
}

/// The inverse of `bytes_of`.
template <typename Value>
std::vector<Value> values_of(std::string_view bytes) {
  std::vector<Value> values(bytes.size() / sizeof(Value));
  bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(Value));
  return values;
}

/// Results that are slow to compute, a file each, shared by all of a user's processes. It never fails: a
/// damaged, read-only or full cache only misses. When it is full, the entries used longest ago go first.
class DiskCache {
 public:
  static constexpr std::int64_t kDefaultBytes = std::int64_t{512} << 20;

  /// Uses the folder `kernels` in `directory`; an empty path turns the cache off. Entries stored with another
  /// `identity` are never returned.
  DiskCache(const std::filesystem::path& directory, std::string identity,
            std::int64_t max_bytes = kDefaultBytes);

  bool enabled() const { return !root_.empty(); }
  std::optional<std::string> load(const Digest& key) const;
  /// Returns whether it was kept.
  bool store(const Digest& key, std::string_view value) const;

 private:
  std::filesystem::path path_of(const Digest& key) const;
  Digest checksum(const Digest& key, std::string_view value) const;

  std::filesystem::path root_;
  std::string identity_;
  std::uintmax_t shard_bytes_;
};

}  // namespace pumice::gpu
