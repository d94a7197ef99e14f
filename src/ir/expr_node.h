#pragma once

#include "ir/expr.h"

namespace pumice::ir {

enum class Op : std::uint8_t {
  Constant,
  Position,  ///< The value of indices[0].
  Test,      ///< A condition on indices[0].
  Load,
  Result,  ///< What the primitive around the expression has computed.
  Reduce,  ///< Of arguments[0] over the axes in `indices`.
  Select,
  Branch,
  Cast,
  Call,
  Add,
  Subtract,
  Multiply,
  Divide,
  Negate,
  Equal,
  Less,
  LessEqual,
  And,
  Or,
  Xor,
  Not,
  ShiftLeft,
  ShiftRight,
  Maximum,
  Minimum,
  Exp,
};

struct ExprNode {
  Op op = Op::Constant;
  DType type = DType::Float32;
  /// A type that holds every value this can take: a load's or cast's dtype, and otherwise `type`.
  DType values = type;
  std::vector<Expr> arguments = {};
  Coords indices = {};
  /// An integer or bool constant, a tensor, a result's number, a Reduction or a Condition::Kind.
  std::int64_t integer = 0;
  double real = 0;
  std::string function = {};

  Fingerprint fingerprint = {};
  /// Whether it or anything below it, data in its indices included, is a load or a reduction.
  bool has_load = false;
  bool has_reduce = false;

  TensorId tensor() const { return static_cast<TensorId>(integer); }
  Reduction reduction() const { return static_cast<Reduction>(integer); }
  Condition condition() const { return {static_cast<Condition::Kind>(integer), indices[0]}; }
  double number() const { return is_floating(type) ? real : static_cast<double>(integer); }
};

/// Completes a node, with no simplification.
Expr make_expr(ExprNode node);
/// `node` with other operands, simplified.
Expr rebuild(const ExprNode& node, std::vector<Expr> arguments, Coords indices);

Expr constant(double value, DType type);
Expr result(int number, DType type);
Expr reduce(Reduction reduction, Coords axes, const Expr& body);
Expr identity_of(Reduction reduction, DType type);
Expr combine(Reduction reduction, const Expr& left, const Expr& right);
/// Converts to a register type without rounding literals.
Expr promote(const Expr& value, DType type);
/// An empty condition is true.
Expr both(const Expr& left, const Expr& right);

bool identical(const Expr& left, const Expr& right);
bool is_constant(const Expr& expr, double value);
/// The index that an integer or bool expression amounts to, if it is a constant or a position.
std::optional<Index> as_index(const Expr& expr);

std::string to_string(const Expr& expr);

}  // namespace pumice::ir
