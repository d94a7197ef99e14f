#pragma once

#include "ops/context.h"

namespace pumice::ops {

using Operators = std::span<const Operator>;

struct Family {
  std::string_view title;
  Operators operators;
};

std::vector<Family> families();

/// An entry's names with their namespaces, such as "aten.add.Tensor".
std::vector<std::string> qualified_names(const Operator& entry);

Operators elementwise_operators();
Operators creation_operators();
Operators view_operators();
Operators movement_operators();
Operators indexing_operators();
Operators scatter_operators();
Operators reduction_operators();
Operators scan_operators();
Operators sorting_operators();
Operators normalisation_operators();
Operators matrix_operators();
Operators convolution_operators();
Operators pooling_operators();
Operators resampling_operators();
Operators recurrent_operators();
Operators attention_operators();
Operators quantisation_operators();
Operators quantised_layer_operators();
Operators scalar_operators();

}  // namespace pumice::ops
