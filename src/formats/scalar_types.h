#pragma once

#include "formats/method_builder.h"

namespace pumice::formats {

/// From the number of a c10::ScalarType. If Pumice lacks the type, reports that and returns a stand-in.
DType dtype_from_scalar_type(std::int64_t code, ProgramBuilder& program);

}  // namespace pumice::formats
