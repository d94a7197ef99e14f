#pragma once

#include "pumice/custom_node.h"

namespace pumice::runtime {

/// Finds an operator however a file spells it: "demo.square", "torch.ops.demo.square.default" and
/// "demo::square.out" are one name. Null if there is none.
const CustomOperators::value_type* find_custom_operator(const CustomOperators& operators,
                                                        std::string_view name);

}  // namespace pumice::runtime
