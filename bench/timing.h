#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <vector>

namespace bench {

inline double microseconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

struct Times {
  double median = 0;
  double p90 = 0;
};

/// Calls `work(turn)` for `seconds` to warm up, then for as long again. In microseconds.
inline Times time_repeatedly(double seconds, const std::function<void(std::int64_t)>& work) {
  std::vector<double> times;
  for (int pass = 0; pass < 2; ++pass) {
    times.clear();
    for (double total = 0; total < seconds * 1e6; total += times.back()) {
      times.push_back(microseconds_of([&] { work(std::ssize(times)); }));
    }
  }
  std::ranges::sort(times);
  return {times[times.size() / 2], times[times.size() * 9 / 10]};
}

}  // namespace bench
