#pragma once

#include <cstdint>

namespace pumice::formats {

// docs/limits.md states these.

constexpr std::size_t kMaxRank = 16;
constexpr std::int64_t kMaxTensorBytes = std::int64_t{1} << 40;
constexpr std::size_t kMaxMethods = 1024;
/// Values, calls, arguments, list items and characters of names, summed over a file. Parts of a file can
/// refer to one another many times over, so its length alone does not bound the work of reading it.
constexpr std::int64_t kMaxProgramItems = std::int64_t{1} << 24;
/// Of lists, subgraphs and size expressions.
constexpr int kMaxNesting = 32;
/// Of all the loops of one run together.
constexpr std::int64_t kMaxLoopTurns = 1'000'000;
constexpr std::int64_t kMaxJsonBytes = std::int64_t{1} << 28;
/// Of the compressed entries of one archive, together. Entries that are stored as they are do not count.
constexpr std::int64_t kMaxUnpackedBytes = std::int64_t{1} << 32;

}  // namespace pumice::formats
