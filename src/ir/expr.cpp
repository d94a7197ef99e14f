#include "ir/expr.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "ir/atom.h"
#include "ir/expr_node.h"

namespace pumice::ir {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool fits_int32(const Range& range) { return range.low >= INT32_MIN && range.high <= INT32_MAX; }

bool is_integer(DType type) { return type == DType::Int32 || type == DType::Int64; }

std::int64_t wrap(std::int64_t value, DType dtype) {
  switch (dtype) {
    case DType::Bool: return value != 0 ? 1 : 0;
    case DType::UInt8: return value & 0xff;
    case DType::Int8: return ((value & 0xff) ^ 0x80) - 0x80;
    case DType::Int16: return static_cast<std::int16_t>(value);
    case DType::Int32: return static_cast<std::int32_t>(value);
    default: return value;
  }
}

Expr integer_constant(std::int64_t value, DType dtype) {
  return make_expr({.op = Op::Constant, .type = register_type(dtype), .integer = wrap(value, dtype)});
}

Expr position(const Index& index, DType type) {
  if (index.is_constant()) return integer_constant(index.constant_term(), type);
  return make_expr({.op = Op::Position, .type = type, .indices = {index}});
}

/// An index that is negative exactly where this one is, without the terms that cannot change that.
Index leading_digits(const Index& index) {
  std::int64_t weight = 1;
  for (const Term& term : index.terms())
    weight = std::max({weight, term.coefficient, saturating_multiply(term.coefficient, -1)});
  if (index.terms().size() > 1 && weight > 1 && fits_int32(index.range())) {
    Index leading = index / weight;
    if (const Range rest = (index - leading * weight).range(); rest.low >= 0 && rest.high < weight)
      return leading;
  }
  return index / common_factor(index);
}

Expr operation(Op op, DType type, std::vector<Expr> arguments) {
  return make_expr({.op = op, .type = type, .arguments = std::move(arguments)});
}

/// A float constant as the kernel will see it.
double rounded(const Expr& value) {
  if (value.type() != DType::Float32) return value->real;
  constexpr double kOverflows = 0x1.ffffffp127;
  return std::abs(value->real) >= kOverflows ? std::copysign(kInfinity, value->real)
                                             : static_cast<float>(value->real);
}

std::optional<Expr> fold_reals(Op op, double left, double right, DType type) {
  switch (op) {
    case Op::Add: return constant(left + right, type);
    case Op::Subtract: return constant(left - right, type);
    case Op::Multiply: return constant(left * right, type);
    case Op::Equal: return Expr(left == right);
    case Op::Less: return Expr(left < right);
    case Op::LessEqual: return Expr(left <= right);
    default: return std::nullopt;
  }
}

/// Keeps integer arithmetic on coordinates in the index algebra, where it simplifies.
std::optional<Expr> fold_indices(Op op, const Index& left, const Index& right, DType type) {
  if (!fits_int32(left.range()) || !fits_int32(right.range())) return std::nullopt;
  const auto exact = [&](const Index& index) {
    return index.is_constant() || fits_int32(index.range()) ? std::optional(position(index, type))
                                                            : std::nullopt;
  };
  const bool constants = left.is_constant() && right.is_constant();
  switch (op) {
    case Op::Add: return exact(left + right);
    case Op::Subtract: return exact(left - right);
    case Op::Multiply: return exact(left * right);
    case Op::Maximum: return exact(max(left, right));
    case Op::Minimum: return exact(min(left, right));
    case Op::Equal: return Expr(left == right);
    case Op::Less: return Expr(left < right);
    case Op::LessEqual: return Expr(left <= right);
    case Op::And: return constants ? exact(left.constant_term() & right.constant_term()) : std::nullopt;
    default: return std::nullopt;
  }
}

std::optional<Expr> fold_identities(Op op, const Expr& left, const Expr& right) {
  const bool logical = left.type() == DType::Bool;
  switch (op) {
    case Op::Multiply:
      if (is_constant(left, 1)) return right;
      [[fallthrough]];
    case Op::Divide: return is_constant(right, 1) ? std::optional(left) : std::nullopt;
    case Op::Add:
      if (is_constant(left, 0)) return right;
      [[fallthrough]];
    case Op::Subtract:
    case Op::ShiftLeft:
    case Op::ShiftRight: return is_constant(right, 0) ? std::optional(left) : std::nullopt;
    case Op::And:
    case Op::Or:
      if (identical(left, right)) return left;
      if (logical && left->op == Op::Constant) return is_constant(left, op == Op::And ? 1 : 0) ? right : left;
      if (logical && right->op == Op::Constant)
        return is_constant(right, op == Op::And ? 1 : 0) ? left : right;
      return std::nullopt;
    default: return std::nullopt;
  }
}

/// `least` is the narrowest type in which the operation is defined.
Expr binary(Op op, const Expr& first, const Expr& second, DType least) {
  const DType type = std::max({first.type(), second.type(), least});
  const Expr left = promote(first, type);
  const Expr right = promote(second, type);
  std::optional<Expr> folded;
  if (is_floating(type) && left->op == Op::Constant && right->op == Op::Constant) {
    folded = fold_reals(op, rounded(left), rounded(right), type);
  } else if (const auto a = as_index(left), b = as_index(right); a && b && is_integer(type)) {
    folded = fold_indices(op, *a, *b, type);
  }
  if (!folded) folded = fold_identities(op, left, right);
  if (folded) return *folded;
  const bool comparison = op == Op::Equal || op == Op::Less || op == Op::LessEqual;
  return operation(op, comparison ? DType::Bool : type, {left, right});
}

Expr bitwise(Op op, const Expr& left, const Expr& right, DType least = DType::Bool) {
  require(!is_floating(left.type()) && !is_floating(right.type()),
          "a bitwise operation needs integers or bools");
  return binary(op, left, right, least);
}

Expr choose(Op op, const Expr& test, const Expr& if_true, const Expr& if_false) {
  const Expr condition = cast(test, DType::Bool);
  const DType type = std::max(if_true.type(), if_false.type());
  if (condition->op == Op::Constant) return promote(condition->integer != 0 ? if_true : if_false, type);
  if (identical(if_true, if_false)) return if_true;
  return operation(op, type, {condition, promote(if_true, type), promote(if_false, type)});
}

std::optional<Expr> cast_constant(const Expr& value, DType dtype) {
  if (dtype == DType::Float16 || dtype == DType::BFloat16) {
    const double number = value->number();
    const bool exact = std::isinf(number) || (std::abs(number) <= 256 && number == std::trunc(number));
    return exact ? std::optional(constant(number, DType::Float32)) : std::nullopt;
  }
  if (is_floating(dtype)) return constant(rounded(constant(value->number(), dtype)), dtype);
  if (!is_floating(value.type())) return integer_constant(value->integer, dtype);
  if (dtype == DType::Bool) return Expr(value->real != 0);
  if (!(std::abs(value->real) < 0x1p63)) return std::nullopt;
  return integer_constant(static_cast<std::int64_t>(value->real), dtype);
}

}  // namespace

DType register_type(DType dtype) {
  if (dtype == DType::Bool || dtype == DType::Int64 || dtype == DType::Float64) return dtype;
  return is_floating(dtype) ? DType::Float32 : DType::Int32;
}

Expr make_expr(ExprNode node) {
  node.fingerprint = Fingerprint();
  node.fingerprint.add(static_cast<int>(node.op) | static_cast<int>(node.type) << 8 |
                       static_cast<int>(node.values) << 16);
  node.fingerprint.add(node.integer).add(std::bit_cast<std::int64_t>(node.real)).add(node.function);
  node.has_load = node.op == Op::Load;
  node.has_reduce = node.op == Op::Reduce;
  const auto inherit = [&](const Expr& part) {
    node.has_load |= part->has_load;
    node.has_reduce |= part->has_reduce;
  };
  for (const Expr& argument : node.arguments) {
    node.fingerprint.add(argument->fingerprint);
    inherit(argument);
  }
  for (const Index& index : node.indices) {
    node.fingerprint.add(index.fingerprint());
    for_each_atom(index, [&](const Atom& atom) {
      if (atom.kind == Atom::Kind::Data) inherit(atom.value);
    });
  }
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

Expr::Expr(bool value) : Expr(integer_constant(value ? 1 : 0, DType::Bool)) {}
Expr::Expr(int value) : Expr(integer_constant(value, DType::Int32)) {}
Expr::Expr(std::int64_t value)
    : Expr(integer_constant(value, fits_int32({value, value}) ? DType::Int32 : DType::Int64)) {}
Expr::Expr(double value) : Expr(constant(value, DType::Float32)) {}
Expr::Expr(const Index& index)
    : Expr(index.is_constant() ? Expr(index.constant_term()) : position(index, DType::Int32)) {}

Expr::Expr(const Condition& condition) {
  if (const std::optional<bool> answer = condition.decided()) {
    *this = Expr(*answer);
    return;
  }
  // In lowest terms, so that the elements of a vector share one test.
  const bool ordering = condition.kind == Condition::Kind::NonNegative;
  *this = make_expr({.op = Op::Test,
                     .type = DType::Bool,
                     .indices = {ordering ? leading_digits(condition.value) : condition.value},
                     .integer = static_cast<std::int64_t>(condition.kind)});
}

DType Expr::type() const { return node_->type; }

Expr constant(double value, DType type) {
  if (!is_floating(type)) return integer_constant(static_cast<std::int64_t>(value), type);
  return make_expr({.op = Op::Constant, .type = type, .real = value});
}

Expr result(int number, DType type) { return make_expr({.op = Op::Result, .type = type, .integer = number}); }

Expr operator+(const Expr& left, const Expr& right) { return binary(Op::Add, left, right, DType::Int32); }
Expr operator-(const Expr& left, const Expr& right) {
  return binary(Op::Subtract, left, right, DType::Int32);
}
Expr operator*(const Expr& left, const Expr& right) {
  return binary(Op::Multiply, left, right, DType::Int32);
}
Expr operator/(const Expr& left, const Expr& right) {
  return binary(Op::Divide, left, right, DType::Float32);
}
Expr operator==(const Expr& left, const Expr& right) { return binary(Op::Equal, left, right, DType::Int32); }
Expr operator!=(const Expr& left, const Expr& right) { return ~(left == right); }
Expr operator<(const Expr& left, const Expr& right) { return binary(Op::Less, left, right, DType::Int32); }
Expr operator<=(const Expr& left, const Expr& right) {
  return binary(Op::LessEqual, left, right, DType::Int32);
}
Expr operator>(const Expr& left, const Expr& right) { return right < left; }
Expr operator>=(const Expr& left, const Expr& right) { return right <= left; }
Expr operator&(const Expr& left, const Expr& right) { return bitwise(Op::And, left, right); }
Expr operator|(const Expr& left, const Expr& right) { return bitwise(Op::Or, left, right); }
Expr operator^(const Expr& left, const Expr& right) { return bitwise(Op::Xor, left, right); }
Expr operator<<(const Expr& value, const Expr& count) {
  return bitwise(Op::ShiftLeft, value, count, DType::Int32);
}
Expr operator>>(const Expr& value, const Expr& count) {
  return bitwise(Op::ShiftRight, value, count, DType::Int32);
}

Expr operator-(const Expr& value) {
  if (!is_floating(value.type())) return Expr(0) - value;
  return value->op == Op::Constant ? constant(-value->real, value.type())
                                   : operation(Op::Negate, value.type(), {value});
}

Expr operator~(const Expr& value) {
  require(!is_floating(value.type()), "a bitwise operation needs integers or bools");
  if (value->op == Op::Not) return value->arguments[0];
  if (value->op == Op::Test) return !value->condition();
  if (value->op != Op::Constant) return operation(Op::Not, value.type(), {value});
  return integer_constant(value.type() == DType::Bool ? value->integer ^ 1 : ~value->integer, value.type());
}

Expr maximum(const Expr& left, const Expr& right) {
  const bool logical = left.type() == DType::Bool && right.type() == DType::Bool;
  return logical ? left | right : binary(Op::Maximum, left, right, DType::Int32);
}

Expr minimum(const Expr& left, const Expr& right) {
  const bool logical = left.type() == DType::Bool && right.type() == DType::Bool;
  return logical ? left & right : binary(Op::Minimum, left, right, DType::Int32);
}

Expr exp(const Expr& value) {
  const DType type = std::max(value.type(), DType::Float32);
  return operation(Op::Exp, type, {promote(value, type)});
}

Expr promote(const Expr& value, DType type) {
  if (value.type() == type) return value;
  return value->op == Op::Constant && is_floating(type) ? constant(value->number(), type) : cast(value, type);
}

Expr cast(const Expr& value, DType dtype) {
  if (value->op == Op::Constant) {
    if (const auto folded = cast_constant(value, dtype)) return *folded;
  }
  if (value->values == dtype || value.type() == dtype) return value;
  if (value->op == Op::Position && is_integer(dtype)) return position(value->indices[0], dtype);
  if (value->op == Op::Position && dtype == DType::Bool) return value->indices[0] != 0;
  // A round trip through a wider integer changes nothing.
  if (value->op == Op::Cast && is_integer(value->values) && value->arguments[0].type() <= value.type()) {
    return cast(value->arguments[0], dtype);
  }
  return make_expr({.op = Op::Cast, .type = register_type(dtype), .values = dtype, .arguments = {value}});
}

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return choose(Op::Select, condition, if_true, if_false);
}

Expr branch(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return choose(Op::Branch, condition, if_true, if_false);
}

Expr both(const Expr& left, const Expr& right) {
  if (left.empty() || is_constant(left, 1)) return right.empty() || is_constant(right, 1) ? Expr() : right;
  return right.empty() ? left : left & right;
}

Expr call(std::string_view function, DType result, std::vector<Expr> arguments) {
  return make_expr({.op = Op::Call,
                    .type = register_type(result),
                    .arguments = std::move(arguments),
                    .function = std::string(function)});
}

Index checked_index(const Expr& value, const Index& extent) {
  require(!is_floating(value.type()), "an index must be an integer");
  if (extent.is(0)) fail(ErrorKind::IndexOutOfRange, "an index into a dimension of size 0 is out of range");
  if (const auto index = as_index(value)) {
    if ((*index >= 0).decided() == true && (*index < extent).decided() == true) return *index;
  }
  const Expr integer = promote(value, std::max(value.type(), DType::Int32));
  return make_atom({.kind = Atom::Kind::Data,
                    .left = extent,
                    .value = integer,
                    .range = {0, std::max<std::int64_t>(extent.range().high - 1, 0)},
                    .fingerprint = integer->fingerprint});
}

Expr identity_of(Reduction reduction, DType type) {
  if (reduction == Reduction::Sum || reduction == Reduction::Product) {
    return constant(reduction == Reduction::Sum ? 0 : 1, type);
  }
  const bool lowest = reduction == Reduction::Maximum;
  if (is_floating(type)) return constant(lowest ? -kInfinity : kInfinity, type);
  if (type == DType::Bool) return !lowest;
  if (type == DType::Int32) return lowest ? INT32_MIN : INT32_MAX;
  return lowest ? INT64_MIN : INT64_MAX;
}

Expr combine(Reduction reduction, const Expr& left, const Expr& right) {
  switch (reduction) {
    case Reduction::Sum: return left + right;
    case Reduction::Product: return left * right;
    case Reduction::Maximum: return maximum(left, right);
    default: return minimum(left, right);
  }
}

Expr reduce(Reduction reduction, Coords axes, const Expr& body) {
  const bool arithmetic = reduction == Reduction::Sum || reduction == Reduction::Product;
  const Expr element = arithmetic ? promote(body, std::max(body.type(), DType::Int32)) : body;
  std::erase_if(axes, [](const Index& axis) { return axis.is_constant(); });
  if (axes.empty()) return element;
  return make_expr({.op = Op::Reduce,
                    .type = element.type(),
                    .arguments = {element},
                    .indices = std::move(axes),
                    .integer = static_cast<std::int64_t>(reduction)});
}

Expr Tensor::operator()(const Coords& coords) const {
  if (coords.size() != sizes.size()) {
    fail(ErrorKind::Internal, "{} coordinates for a tensor of rank {}", coords.size(), sizes.size());
  }
  Coords simplified = coords;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim].is(0)) return constant(0, register_type(dtype));
    // A datum keeps its range check even where only 0 is valid.
    if (sizes[dim].is(1) && !has_data(coords[dim])) simplified[dim] = 0;
  }
  return make_expr({.op = Op::Load,
                    .type = register_type(dtype),
                    .values = dtype,
                    .indices = std::move(simplified),
                    .integer = id});
}

Expr rebuild(const ExprNode& node, std::vector<Expr> arguments, Coords indices) {
  switch (node.op) {
    case Op::Position: return position(indices[0], node.type);
    case Op::Test: return Condition{node.condition().kind, indices[0]};
    case Op::Select:
    case Op::Branch: return choose(node.op, arguments[0], arguments[1], arguments[2]);
    case Op::Cast: return cast(arguments[0], node.values);
    case Op::Negate: return -arguments[0];
    case Op::Not: return ~arguments[0];
    case Op::Constant:
    case Op::Load:
    case Op::Result:
    case Op::Reduce:
    case Op::Call:
    case Op::Exp:
      return make_expr({.op = node.op,
                        .type = node.type,
                        .values = node.values,
                        .arguments = std::move(arguments),
                        .indices = std::move(indices),
                        .integer = node.integer,
                        .real = node.real,
                        .function = node.function});
    default: return binary(node.op, arguments[0], arguments[1], DType::Bool);
  }
}

bool identical(const Expr& left, const Expr& right) {
  if (left.empty() || right.empty()) return left.empty() == right.empty();
  return left->fingerprint == right->fingerprint;
}

bool is_constant(const Expr& expr, double value) {
  return expr->op == Op::Constant && expr->number() == value;
}

std::optional<Index> as_index(const Expr& expr) {
  if (expr->op == Op::Position) return expr->indices[0];
  if (expr->op == Op::Constant && !is_floating(expr.type())) return expr->integer;
  return std::nullopt;
}

}  // namespace pumice::ir
