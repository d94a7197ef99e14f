#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace pumice {

/// Both give a result from 1 to 2^30.
inline int floor_power_of_two(std::int64_t value) {
  return static_cast<int>(
      std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(value, 1, 1 << 30))));
}

inline int ceil_power_of_two(std::int64_t value) {
  return static_cast<int>(
      std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(value, 1, 1 << 30))));
}

}  // namespace pumice
