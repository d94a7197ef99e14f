#pragma once

#include "formats/method_builder.h"
#include "formats/pt2/json.h"

namespace pumice::formats {

/// From the number that a .pt2 gives it.
DType dtype_from_pt2(const Json& code, ProgramBuilder& program);

/// Sizes or strides that must be plain integers.
Sizes fixed_integers(const Json& list);

/// The dimensions of a tensor from outermost to innermost, if it fills its storage from the start with no
/// gaps.
std::optional<std::vector<int>> dense_dim_order(const Json& meta);

/// The dtype and the range of each size of a tensor, and how its sizes depend on symbols.
MethodInput describe_tensor_meta(const Json& meta, const Json& range_constraints, ProgramBuilder& program);

}  // namespace pumice::formats
