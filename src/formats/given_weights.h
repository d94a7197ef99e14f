#pragma once

#include "formats/method_builder.h"

namespace pumice::formats {

/// Adds the weight that the caller gave under this name, if any, after checking it against what the model
/// declares.
std::optional<Slot> add_given_weight(MethodBuilder& builder, const ModelOptions& options,
                                     std::string_view name, DType dtype, const Sizes& sizes);

}  // namespace pumice::formats
