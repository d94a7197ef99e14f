#pragma once

#include <cstdint>
#include <string_view>

#include "pumice/export.h"

namespace pumice {

enum class DType : std::uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64
};

/// PyTorch's name for the type, such as "float32".
PUMICE_API std::string_view name_of(DType dtype);

/// Bytes per element.
PUMICE_API int size_of(DType dtype);

constexpr bool is_floating(DType dtype) { return dtype >= DType::Float16; }

}  // namespace pumice
