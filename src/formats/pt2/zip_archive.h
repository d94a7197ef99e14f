#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "formats/bytes.h"

namespace pumice::formats {

/// A zip archive in memory. PyTorch puts everything in one top folder; names here are relative to that.
class ZipArchive {
 public:
  explicit ZipArchive(Bytes file);
  ZipArchive(const ZipArchive&) = delete;
  ZipArchive& operator=(const ZipArchive&) = delete;
  ~ZipArchive();

  bool contains(std::string_view name) const { return entries_.contains(name); }
  std::vector<std::string> names_starting_with(std::string_view prefix) const;
  /// An entry that is not compressed is read in place. Throws if it is missing or longer than `limit`.
  Bytes read(std::string_view name, std::int64_t limit = kUnbounded);

 private:
  struct Reader;
  struct Entry {
    unsigned index = 0;
    std::optional<Bytes> bytes = {};
  };

  Bytes file_;
  std::unique_ptr<Reader> reader_;
  std::map<std::string, Entry, std::less<>> entries_;
  std::uint64_t unpacked_bytes_ = 0;
};

}  // namespace pumice::formats
