#pragma once

#include "formats/method_builder.h"

namespace pumice::formats {

/// An operator whose result has a size that depends on data runs in three steps: count on the device, read
/// the count, and compute at that size. Returns true if it appended those in place of `call`; otherwise
/// `call`, which it may have changed, is still to be appended.
bool split_data_dependent(MethodBuilder& builder, Call& call);

/// Whether `split_data_dependent` always replaces calls of this name.
bool is_split_by_readers(std::string_view name);

}  // namespace pumice::formats
