#pragma once

#include <fmt/format.h>

#include <bit>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "base/fail.h"
#include "pumice/value.h"

namespace pumice::formats {

static_assert(std::endian::native == std::endian::little, "model files are read in place");

/// Throws an InvalidModel error unless `condition` holds.
template <typename... Arguments>
void check(bool condition, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  if (!condition) throw_error(ErrorKind::InvalidModel, format.get(), fmt::make_format_args(arguments...));
}

/// Part of a file, which keeps the file alive. Every access is checked.
class Bytes {
 public:
  Bytes() = default;
  /// Takes a copy if there is no owner.
  Bytes(std::span<const std::byte> bytes, std::shared_ptr<const void> owner);
  /// Maps the file, or reads it if it is a pipe.
  static Bytes of_file(const std::filesystem::path& path);

  std::span<const std::byte> span() const { return bytes_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()}; }
  std::uint64_t size() const { return bytes_.size(); }
  bool has_at(std::uint64_t offset, std::string_view signature) const;

  /// `what` names the part in the error if it does not lie within these bytes.
  Bytes slice(std::uint64_t offset, std::uint64_t length, std::string_view what) const;
  Bytes from(std::uint64_t offset, std::string_view what) const;
  template <typename Integer>
  Integer read(std::uint64_t offset, std::string_view what) const {
    Integer value;
    std::memcpy(&value, slice(offset, sizeof value, what).bytes_.data(), sizeof value);
    return value;
  }

  /// The same bytes at an address that suits any scalar.
  Bytes aligned() const;
  /// The pages of a mapped file are dropped once they are on the device.
  ConstantData as_constant(Sizes strides = {}) const;

 private:
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
  bool mapped_ = false;
};

}  // namespace pumice::formats
