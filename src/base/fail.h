#pragma once

#include <fmt/format.h>

#include "pumice/error.h"

namespace pumice {

[[noreturn]] void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args arguments);

template <typename... Arguments>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw_error(kind, format.get(), fmt::make_format_args(arguments...));
}

/// Throws an InvalidArgument error unless `condition` holds.
template <typename... Arguments>
void require(bool condition, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  if (!condition) throw_error(ErrorKind::InvalidArgument, format.get(), fmt::make_format_args(arguments...));
}

}  // namespace pumice
