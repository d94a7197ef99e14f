#pragma once

#include <stdexcept>
#include <string>

#include "pumice/export.h"

namespace pumice {

enum class ErrorKind {
  InvalidArgument,  ///< The caller's values, shapes or order of calls are wrong.
  InvalidModel,     ///< A file is damaged, or is not a model.
  Unsupported,      ///< Valid, but beyond Pumice, the device or a stated limit.
  IndexOutOfRange,  ///< A run met an index outside its tensor.
  Io,               ///< A file could not be read or written.
  NoDevice,         ///< No Vulkan loader, driver or matching device.
  OutOfMemory,
  DeviceLost,
  Driver,       ///< Any other failure that Vulkan reported.
  Interrupted,  ///< The application asked to stop.
  Internal,     ///< A bug in Pumice.
};

/// Every failure that Pumice reports. The message names the cause.
class PUMICE_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace pumice
