#pragma once

#include <algorithm>

#include "kernels/dispatch.h"

namespace pumice::kernels {

/// 32-bit registers of one multiprocessor, which its resident invocations share.
constexpr double kRegistersInUnit = 65536;

/// How many workgroups the shared memory of one multiprocessor holds. Vulkan does not tell. Timings show that
/// together they get little more than one may have, whatever the hardware has, and that each takes a kibibyte
/// more than it asks.
inline double groups_in_shared_memory(int bytes, const Capabilities& device) {
  return (device.max_shared_bytes + 2048.0) / (bytes + 1024.0);
}

template <typename Tile>
std::vector<Tile> cheapest_first(std::vector<std::pair<double, Tile>> priced) {
  std::stable_sort(priced.begin(), priced.end(),
                   [](const auto& left, const auto& right) { return left.first < right.first; });
  std::vector<Tile> tiles;
  tiles.reserve(priced.size());
  for (auto& [cycles, tile] : priced) tiles.push_back(std::move(tile));
  return tiles;
}

/// The tile that was measured to be best, or else the one that the cost model ranks first.
template <typename Problem>
auto choose_tile(const std::string& kernel, const Problem& problem, const Target& target) {
  const auto tiles = rank_tiles(problem, target);
  if (!target.choose_variant) return tiles.at(0);
  std::vector<std::string> names;
  names.reserve(tiles.size());
  for (const auto& tile : tiles) names.push_back(to_string(tile));
  return tiles.at(target.choose_variant(kernel + " " + to_string(problem), names));
}

}  // namespace pumice::kernels
