#include "gil.h"

#include <atomic>
#include <chrono>
#include <thread>

namespace pumice::python {
namespace {

// There is one interpreter exit to a process.
std::atomic<std::thread::id> exiting_thread;
std::atomic<int> calls_in_progress = 0;

void stop_if_left_behind() {
  if (!is_left_behind()) return;
  --calls_in_progress;
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

}  // namespace

ReleasedGil::ReleasedGil() {
  ++calls_in_progress;
  state_ = PyEval_SaveThread();
  stop_if_left_behind();
}

ReleasedGil::~ReleasedGil() {
  stop_if_left_behind();
  PyEval_RestoreThread(state_);
  --calls_in_progress;
}

bool is_left_behind() {
  const std::thread::id exiting = exiting_thread;
  return exiting != std::thread::id() && exiting != std::this_thread::get_id();
}

void prepare_to_exit() {
  exiting_thread = std::this_thread::get_id();
  const nanobind::gil_scoped_release released;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  while (calls_in_progress > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace pumice::python
