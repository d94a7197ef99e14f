#pragma once

#include <compare>
#include <cstdint>
#include <string_view>

namespace pumice {

/// A 128-bit hash that stands for a structure's identity.
struct Fingerprint {
  std::uint64_t low = 0x243f6a8885a308d3;
  std::uint64_t high = 0x13198a2e03707344;

  Fingerprint& add(std::int64_t value) {
    low = mix(low ^ static_cast<std::uint64_t>(value)) + high;
    high = mix(high + static_cast<std::uint64_t>(value)) ^ low;
    return *this;
  }
  Fingerprint& add(const Fingerprint& other) {
    return add(static_cast<std::int64_t>(other.low)).add(static_cast<std::int64_t>(other.high));
  }
  Fingerprint& add(std::string_view text) {
    for (const char letter : text) add(letter);
    return add(static_cast<std::int64_t>(text.size()));
  }

  auto operator<=>(const Fingerprint&) const = default;

  struct Hash {
    std::size_t operator()(const Fingerprint& fingerprint) const noexcept { return fingerprint.low; }
  };

 private:
  static std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }
};

}  // namespace pumice
