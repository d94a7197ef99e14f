#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ir/builder.h"

namespace pumice::ops {

/// An argument or result of an operator. Integers, symbolic or not, are indices.
struct Value : std::variant<std::monostate, bool, ir::Index, double, std::string, DType, ir::Tensor,
                            std::vector<Value>> {
  using variant::variant;
};

struct Call {
  /// As the file spells it, such as "aten.add.Tensor" or "aten::add.out".
  std::string name;
  std::vector<Value> arguments;
  std::vector<std::pair<std::string, Value>> keywords;
  /// What the file says of the results, if anything. Some formats leave out dtype arguments.
  std::vector<DType> result_dtypes;
};

struct Lowered {
  /// A list if the operator has several results.
  Value result;
  /// The new values of the arguments that the operator changes in place, by position.
  std::vector<std::pair<int, ir::Tensor>> mutations;
};

/// From the number of a c10::ScalarType, if Pumice has that type.
std::optional<DType> dtype_from_code(std::int64_t code);

bool is_supported(std::string_view name);

/// Throws an Error that names the operator and the cause. Nodes added before that are unused and harmless.
Lowered lower(ir::Builder& builder, const Call& call);

}  // namespace pumice::ops
