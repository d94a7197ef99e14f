// Arithmetic on sizes and other numbers that the host knows. Integers stay symbolic; a comparison becomes a
// guard of the plan, and a real number specialises it.
#include <algorithm>
#include <cmath>

#include "ops/table.h"
#include "ops/tensors.h"

namespace pumice::ops {
namespace {

bool is_real(Context& op, std::string_view name) { return std::holds_alternative<double>(op.value(name)); }
bool has_real(Context& op) { return is_real(op, "a") || is_real(op, "b"); }

Index integer_of(Context& op, std::string_view name) {
  return std::holds_alternative<bool>(op.value(name)) ? Index(op.flag(name) ? 1 : 0) : op.index(name);
}

bool truth_of(Context& op, std::string_view name) {
  return is_real(op, name) ? op.real(name) != 0 : op.holds(integer_of(op, name) != 0);
}

Value arithmetic(Context& op, FunctionRef<Index(const Index&, const Index&)> on_integers,
                 FunctionRef<double(double, double)> on_reals) {
  if (has_real(op)) return on_reals(op.real("a"), op.real("b"));
  return on_integers(integer_of(op, "a"), integer_of(op, "b"));
}

template <typename Operation>
Value lower_arithmetic(Context& op) {
  return arithmetic(op, Operation(), Operation());
}

template <typename Comparison>
Value lower_comparison(Context& op) {
  if (has_real(op)) return Comparison()(op.real("a"), op.real("b"));
  return op.holds(Comparison()(integer_of(op, "a"), integer_of(op, "b")));
}

Value lower_scalar_extreme(Context& op) {
  const bool larger = op.is_named("max");
  return arithmetic(
      op, [&](const Index& a, const Index& b) { return op.holds(a >= b) == larger ? a : b; },
      [&](double a, double b) { return larger ? std::max(a, b) : std::min(a, b); });
}

Index floored_quotient(Context& op, const Index& a, const Index& b) {
  require(op.holds(b != 0), "division by zero");
  return op.holds(b > 0) ? a / b : -a / -b;
}

Index truncated_quotient(Context& op, const Index& a, const Index& b) {
  return op.holds(a >= 0) == op.holds(b > 0) ? floored_quotient(op, a, b) : -floored_quotient(op, -a, b);
}

/// Serves floordiv and mod, in Python's rounding or in C's.
template <bool kTruncates>
Value lower_division(Context& op) {
  const bool remainder = op.is_named("mod");
  return arithmetic(
      op,
      [&](const Index& a, const Index& b) {
        if (remainder && op.holds(b > 0) && (!kTruncates || op.holds(a >= 0))) return a % b;
        const Index quotient = kTruncates ? truncated_quotient(op, a, b) : floored_quotient(op, a, b);
        return remainder ? a - quotient * b : quotient;
      },
      [&](double a, double b) { return remainder ? a - std::floor(a / b) * b : std::floor(a / b); });
}

Value lower_true_divide(Context& op) { return op.real("a") / op.real("b"); }

Value lower_scalar_power(Context& op) {
  if (has_real(op) || op.real("b") < 0) return std::pow(op.real("a"), op.real("b"));
  require(op.real("b") < 64, "the exponent {} is too large", op.real("b"));
  return ir::product(Sizes(op.specialise(integer_of(op, "b")), integer_of(op, "a")));
}

Value lower_shift(Context& op) {
  require(op.integer("b") >= 0 && op.integer("b") < 63, "cannot shift by {}", op.integer("b"));
  const Index factor = std::int64_t{1} << op.integer("b");
  return op.is_named("lshift") ? op.index("a") * factor : op.index("a") / factor;
}

Value lower_bits(Context& op) {
  require(!has_real(op), "needs integers or bools");
  const std::int64_t a = op.specialise(integer_of(op, "a"));
  const std::int64_t b = op.specialise(integer_of(op, "b"));
  const std::int64_t bits = op.is_named("and") ? a & b : op.is_named("xor") ? a ^ b : a | b;
  const bool logical =
      std::holds_alternative<bool>(op.value("a")) && std::holds_alternative<bool>(op.value("b"));
  return logical ? Value(bits != 0) : Value(Index(bits));
}

Value lower_sign_change(Context& op) {
  const bool negate =
      op.name() == "neg" ||
      (op.name() == "abs" && (is_real(op, "a") ? op.real("a") < 0 : op.holds(integer_of(op, "a") < 0)));
  if (is_real(op, "a")) return negate ? -op.real("a") : op.real("a");
  return negate ? -integer_of(op, "a") : integer_of(op, "a");
}

Value lower_to_integer(Context& op) {
  if (!is_real(op, "a")) return integer_of(op, "a");
  const double a = op.real("a");
  const double whole = op.name() == "ceil"    ? std::ceil(a)
                       : op.name() == "floor" ? std::floor(a)
                       : op.name() == "round" ? std::nearbyint(a)
                                              : std::trunc(a);
  require(std::abs(whole) < 0x1p63, "{} is not representable as an integer", a);
  return Index(static_cast<std::int64_t>(whole));
}

Value lower_to_real(Context& op) { return op.is_named("sqrt") ? std::sqrt(op.real("a")) : op.real("a"); }
Value lower_not(Context& op) { return !truth_of(op, "a"); }
Value lower_choice(Context& op) { return op.value(truth_of(op, "b") ? "t" : "f"); }

Value lower_scalar_sum(Context& op) {
  Index sum = 0;
  for (const Index& term : op.indices("args")) sum = sum + term;
  return sum;
}

/// Strides are those of a row-major tensor.
Value lower_size(Context& op) {
  const Tensor& x = op.input();
  if (!op.has("dim")) return op.is_named("numel") ? ir::product(x.sizes) : Index(0);
  require_rank(x, 1, ir::kMaxRank, "the input");
  const int dim = op.dim("dim", x.rank());
  return op.is_named("stride") ? ir::product(after(x.sizes, dim + 1)) : x.sizes[dim];
}

Value lower_item(Context& op) {
  const Tensor& x = op.input();
  require(op.holds(ir::product(x.sizes) > 0), "the tensor is empty");
  if (is_floating(x.dtype)) {
    if (const std::optional<double> real = op.builder().constant_item(x)) return *real;
  } else if (const std::optional<Index> integer = op.builder().item(x)) {
    return x.dtype == DType::Bool ? Value(op.holds(*integer != 0)) : Value(*integer);
  }
  fail(ErrorKind::Unsupported, "the value is known only on the device");
}

Value lower_assertion(Context& op) {
  require(truth_of(op, "self"), "{}", op.text("assert_msg"));
  return {};
}

Value lower_range_assertion(Context& op) {
  const Index& size = op.index("size");
  const bool fits = (!op.has("min") || op.holds(size >= saturated(op.index("min")))) &&
                    (!op.has("max") || op.holds(size <= saturated(op.index("max"))));
  require(fits, "{} is outside the range that the model was exported for", op.hint(size));
  return {};
}

Value lower_is_contiguous(Context& op) {
  return !op.has("memory_format") || op.holds(op.index("memory_format") == 0);
}

Value lower_nothing(Context&) { return {}; }

constexpr std::string_view kOneNumber = "Scalar a";
constexpr std::string_view kTwoNumbers = "Scalar a, Scalar b";

constexpr Operator kScalars[] = {
    {"sym_size.int ::sym_size.int size.int sym_stride.int", "Tensor self, int dim", lower_size},
    {"_local_scalar_dense", "Tensor self", lower_item},
    {"sym_is_contiguous", "Tensor self, int? memory_format=None", lower_is_contiguous},
    {"sym_numel sym_storage_offset", "Tensor self", lower_size},
    {"_operator::add executorch_prim::add.Scalar ::add", kTwoNumbers, lower_arithmetic<std::plus<>>},
    {"_operator::sub executorch_prim::sub.Scalar ::sub", kTwoNumbers, lower_arithmetic<std::minus<>>},
    {"_operator::mul executorch_prim::mul.Scalar ::mul", kTwoNumbers, lower_arithmetic<std::multiplies<>>},
    {"_operator::floordiv executorch_prim::floordiv.Scalar ::floordiv _operator::mod", kTwoNumbers,
     lower_division<false>},
    {"executorch_prim::floordiv.int executorch_prim::mod.int executorch_prim::mod.Scalar", kTwoNumbers,
     lower_division<true>},
    {"_operator::truediv executorch_prim::truediv.Scalar", kTwoNumbers, lower_true_divide},
    {"_operator::pow", kTwoNumbers, lower_scalar_power},
    {"_operator::lshift _operator::rshift", "int a, int b", lower_shift},
    {"_operator::and_ _operator::or_ _operator::xor", kTwoNumbers, lower_bits},
    {"torch::sym_max torch::sym_min executorch_prim::sym_max.Scalar executorch_prim::sym_min.Scalar",
     kTwoNumbers, lower_scalar_extreme},
    {"torch::sym_sum", "int[] args", lower_scalar_sum},
    {"_operator::eq executorch_prim::eq.Scalar", kTwoNumbers, lower_comparison<std::equal_to<>>},
    {"_operator::ne", kTwoNumbers, lower_comparison<std::not_equal_to<>>},
    {"_operator::lt executorch_prim::lt.Scalar", kTwoNumbers, lower_comparison<std::less<>>},
    {"_operator::le executorch_prim::le.Scalar", kTwoNumbers, lower_comparison<std::less_equal<>>},
    {"_operator::gt executorch_prim::gt.Scalar", kTwoNumbers, lower_comparison<std::greater<>>},
    {"_operator::ge executorch_prim::ge.Scalar", kTwoNumbers, lower_comparison<std::greater_equal<>>},
    {"_operator::neg _operator::pos _operator::abs executorch_prim::neg.Scalar", kOneNumber,
     lower_sign_change},
    {"math::ceil math::floor math::trunc builtins::round torch::sym_int executorch_prim::ceil.Scalar "
     "executorch_prim::round.Scalar executorch_prim::trunc.Scalar executorch_prim::sym_int.Scalar",
     kOneNumber, lower_to_integer},
    {"torch::sym_float torch::sym_sqrt torch::_sym_sqrt executorch_prim::sym_float.Scalar", kOneNumber,
     lower_to_real},
    {"torch::sym_not _operator::not_ executorch_prim::sym_not.Scalar", kOneNumber, lower_not},
    {"torch::sym_ite executorch_prim::sym_ite.Scalar", "Scalar b, Scalar t, Scalar f", lower_choice},
    {"_assert_scalar", "Scalar self, str assert_msg", lower_assertion},
    {"sym_constrain_range sym_constrain_range_for_size", "int size, int? min=None, int? max=None",
     lower_range_assertion},
    {"_assert_async _assert_async.msg", "Tensor self, str? assert_msg=None", lower_nothing},
    {"_assert_tensor_metadata",
     "Tensor a, Any size=None, Any stride=None, Any dtype=None, Any device=None, Any layout=None",
     lower_nothing},
};

}  // namespace

Operators scalar_operators() { return kScalars; }

}  // namespace pumice::ops
