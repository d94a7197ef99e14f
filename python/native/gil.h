#pragma once

// Releasing the GIL in a way that survives the interpreter's exit. Python ends a daemon thread that takes the
// GIL back too late by unwinding its stack, which aborts the process; and a driver must not be unloaded
// during a call.

#include <nanobind/nanobind.h>

namespace pumice::python {

/// Holds the GIL released. Once the interpreter is exiting, other threads stop here for good.
class ReleasedGil {
 public:
  ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  PyThreadState* state_;
};

/// Whether another thread is taking the interpreter down, so that this one should give up its call.
bool is_left_behind();

/// For `atexit`: waits a little for the calls of other threads to end.
void prepare_to_exit();

}  // namespace pumice::python
