#pragma once

#include "ops/operators.h"

namespace pumice::ops {

/// The types up to Operand decide an elementwise operator's dtype, and those up to Float are its terms.
enum class Type : std::uint8_t {
  Tensor,
  Operand,  ///< A tensor or a number.
  Scalar,   ///< A bool, an integer or a real, kept as it is given.
  Float,
  Int,
  Bool,
  String,
  ScalarType,
  Any,  ///< Has no effect on values: a device, a layout, a memory format.
};

struct Parameter {
  std::string_view name;
  Type type = Type::Any;
  bool optional = false;  ///< For a list of tensors, this is said of the items.
  bool list = false;
  bool tensor_option = false;  ///< Absent from the `out` spelling, whose output tensor says the same.
  std::optional<Value> fallback;
};

using Schema = std::vector<Parameter>;

/// Reads PyTorch's notation, as in "Tensor self, int[]? dim=None, str mode='sum'". The word OPTIONS stands
/// for dtype, layout, device and pin_memory. The result points into `text`.
Schema parse_schema(std::string_view text);

/// How many parameters a call can give.
std::size_t arity(const Schema& schema, bool out_spelling);

/// One value for each parameter, of exactly the parameter's type, or None.
std::vector<Value> bind(ir::Builder& builder, const Schema& schema, const Call& call, bool out_spelling);

}  // namespace pumice::ops
