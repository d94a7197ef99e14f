#pragma once

#include <memory>

#include "pumice/host_tensor.h"
#include "pumice/value.h"

namespace pumice::formats {

/// Takes back the memory of large outputs once the caller has let go of them. Fresh pages from the system can
/// cost more than the whole run.
class OutputPool {
 public:
  /// Keeps up to `capacity` blocks that are not in use.
  explicit OutputPool(std::size_t capacity);

  /// The tensor may outlive the pool, and be released on any thread.
  HostTensor allocate(DType dtype, Sizes sizes);

 private:
  struct Spares;
  std::shared_ptr<Spares> spares_;
};

}  // namespace pumice::formats
