#pragma once

#include <optional>
#include <span>
#include <string>

#include "pumice/error.h"
#include "pumice/host_tensor.h"
#include "pumice/value.h"

namespace pumice::formats {

using SizeSpan = std::span<const std::int64_t>;

/// The bytes of a row-major tensor. Throws if a size is negative or the tensor is past the limits.
std::int64_t byte_count(SizeSpan sizes, DType dtype, ErrorKind if_negative = ErrorKind::InvalidModel);

/// The bytes from the first element to the end of the last. `strides` may be empty, and are checked.
std::int64_t byte_extent(SizeSpan sizes, SizeSpan strides, DType dtype);

/// The strides of a dense tensor whose dimensions lie in `dim_order`, outermost first. Empty means row-major.
Sizes strides_in_order(SizeSpan sizes, std::span<const int> dim_order = {});

/// Writes the elements of `source` to `destination`, row-major, as `dtype`. Floats convert only to floats.
/// Stops at an integer that does not fit, and returns it.
[[nodiscard]] std::optional<std::int64_t> copy_elements(const TensorView& source, DType dtype,
                                                        std::byte* destination);

/// As `copy_elements`, but throws at an integer that does not fit.
void copy_fitting_elements(const TensorView& source, DType dtype, std::byte* destination);

/// Such as "float32[1, 3, 224, 224]".
std::string describe(DType dtype, SizeSpan sizes);

}  // namespace pumice::formats
