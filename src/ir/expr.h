#pragma once

#include <string_view>

#include "ir/index.h"
#include "pumice/dtype.h"

namespace pumice::ir {

struct ExprNode;

/// The type in which values of `dtype` are computed: Bool, Int32, Int64, Float32 or Float64.
DType register_type(DType dtype);

/// One scalar that a kernel computes. Immutable and cheap to copy. Its type is a register type; operands of
/// different types are promoted along Bool, Int32, Int64, Float32, Float64. Literals lose nothing when
/// promoted.
class Expr {
 public:
  Expr() = default;
  Expr(bool value);
  Expr(int value);
  Expr(std::int64_t value);  ///< Int32 if it fits.
  Expr(double value);        ///< Float32.
  Expr(const Condition& condition);
  explicit Expr(const Index& index);  ///< Int32, unless it is a constant that does not fit.
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}
  Expr(const char*) = delete;

  bool empty() const { return node_ == nullptr; }
  DType type() const;
  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }

 private:
  std::shared_ptr<const ExprNode> node_;
};

Expr operator+(const Expr& left, const Expr& right);
Expr operator-(const Expr& left, const Expr& right);
Expr operator-(const Expr& value);
Expr operator*(const Expr& left, const Expr& right);
/// True division: integers become Float32. Integer division is a `call`.
Expr operator/(const Expr& left, const Expr& right);
Expr operator==(const Expr& left, const Expr& right);
Expr operator!=(const Expr& left, const Expr& right);
Expr operator<(const Expr& left, const Expr& right);
Expr operator<=(const Expr& left, const Expr& right);
Expr operator>(const Expr& left, const Expr& right);
Expr operator>=(const Expr& left, const Expr& right);
/// Logical on Bool, bitwise on integers.
Expr operator&(const Expr& left, const Expr& right);
Expr operator|(const Expr& left, const Expr& right);
Expr operator^(const Expr& left, const Expr& right);
Expr operator~(const Expr& value);
/// The count must be below the register's width; >> keeps the sign.
Expr operator<<(const Expr& value, const Expr& count);
Expr operator>>(const Expr& value, const Expr& count);
/// NaN wins.
Expr maximum(const Expr& left, const Expr& right);
Expr minimum(const Expr& left, const Expr& right);
Expr exp(const Expr& value);

/// Converts as PyTorch does, rounding or wrapping to the values of `dtype`; the result has its register type.
Expr cast(const Expr& value, DType dtype);
/// Evaluates both sides.
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);
/// Loads and index checks on the side not taken do not happen, so they may be out of range (padding,
/// concatenation).
Expr branch(const Expr& condition, const Expr& if_true, const Expr& if_false);
/// A GLSL built-in or a function of kernels/glsl/math.glsl. Arguments are passed as they are, with no
/// promotion.
Expr call(std::string_view function, DType result, std::vector<Expr> arguments);

/// An integer from the data as a coordinate. Outside [0, extent) the run fails with IndexOutOfRange, and a
/// store there does not happen. Wrap or clamp the value first where the operator allows that.
Index checked_index(const Expr& value, const Index& extent);

enum class Reduction : std::uint8_t { Sum, Product, Maximum, Minimum };

using TensorId = int;

/// A handle to a tensor of the graph being built.
struct Tensor {
  TensorId id = -1;
  DType dtype = DType::Float32;
  Sizes sizes;

  int rank() const { return static_cast<int>(sizes.size()); }
  /// The element at `coords`, one for each dimension. They must be in range wherever the load happens.
  Expr operator()(const Coords& coords) const;
};

}  // namespace pumice::ir
