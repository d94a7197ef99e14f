#include "gpu/disk_cache.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "base/files.h"
#include "gpu/platform.h"
#include "pumice/error.h"

namespace pumice::gpu {
namespace {

namespace fs = std::filesystem;

/// Each shard is a folder with its own share of the size limit, so that a store lists only a few files and
/// processes need no shared index.
constexpr std::uint64_t kShards = 64;

/// Removes the files used longest ago until the rest fit. That includes what a killed writer left behind.
void trim(const fs::path& shard, std::uintmax_t max_bytes) {
  struct Entry {
    fs::file_time_type used;
    std::uintmax_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::uintmax_t total = 0;
  std::error_code error;
  for (fs::directory_iterator file(shard, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    std::error_code vanished;
    const std::uintmax_t bytes = file->file_size(vanished);
    if (vanished) continue;
    entries.push_back({{}, bytes, file->path()});
    total += bytes;
  }
  if (total <= max_bytes) return;
  for (Entry& entry : entries) entry.used = fs::last_write_time(entry.path, error);
  std::ranges::sort(entries, {}, &Entry::used);
  for (const Entry& entry : entries) {
    if (total <= max_bytes) break;
    fs::remove(entry.path, error);
    total -= entry.bytes;
  }
}

}  // namespace

Digest digest(std::initializer_list<std::string_view> parts) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  for (const std::string_view part : parts) {
    const std::uint64_t size = part.size();
    XXH3_128bits_update(&state, &size, sizeof size);
    XXH3_128bits_update(&state, part.data(), part.size());
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return {hash.high64, hash.low64};
}

DiskCache::DiskCache(const fs::path& directory, std::string identity, std::int64_t max_bytes)
    : identity_(std::move(identity)), shard_bytes_(static_cast<std::uintmax_t>(max_bytes) / kShards) {
  if (directory.empty()) return;
  std::error_code error;
  fs::path root = fs::absolute(directory / "kernels", error);
  if (!error && make_private_directory(root)) root_ = std::move(root);
}

fs::path DiskCache::path_of(const Digest& key) const {
  const Digest name = digest({identity_, bytes_of(key)});
  return root_ / fmt::format("{:02x}", name[0] % kShards) / fmt::format("{:016x}{:016x}", name[0], name[1]);
}

Digest DiskCache::checksum(const Digest& key, std::string_view value) const {
  return digest({identity_, bytes_of(key), value});
}

std::optional<std::string> DiskCache::load(const Digest& key) const {
  if (!enabled()) return std::nullopt;
  const fs::path path = path_of(key);
  std::error_code error;
  const std::uintmax_t bytes = fs::file_size(path, error);
  if (error || bytes < sizeof(Digest) || bytes > shard_bytes_) return std::nullopt;

  Digest stored{};
  std::string value(bytes - sizeof stored, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(stored.data()), sizeof stored);
  file.read(value.data(), static_cast<std::streamsize>(value.size()));
  if (!file || stored != checksum(key, value)) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return value;
}

bool DiskCache::store(const Digest& key, std::string_view value) const {
  if (!enabled() || sizeof(Digest) + value.size() > shard_bytes_) return false;
  const fs::path path = path_of(key);
  if (!make_private_directory(path.parent_path())) return false;

  const Digest sum = checksum(key, value);
  try {
    write_atomically(path, {std::as_bytes(std::span(sum)), std::as_bytes(std::span(value))});
  } catch (const Error&) {
    return false;
  }
  trim(path.parent_path(), shard_bytes_);
  return true;
}

}  // namespace pumice::gpu
