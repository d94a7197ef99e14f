#include "ops/math.h"

#include <cmath>
#include <numbers>

#include "ir/expr_node.h"

namespace pumice::ops {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

Expr same_type_call(std::string_view function, const Expr& x) { return ir::call(function, x.type(), {x}); }

Expr rounding_call(std::string_view function, const Expr& x) {
  return is_floating(x.type()) ? same_type_call(function, x) : x;
}

Expr floating_test(std::string_view function, const Expr& x) {
  return is_floating(x.type()) ? ir::call(function, DType::Bool, {x}) : Expr(false);
}

int series_terms(const Expr& x, int single, int twice) { return x.type() == DType::Float64 ? twice : single; }

/// log((1 + s) / (1 - s)) for |s| below 0.18.
Expr log_ratio(const Expr& s) {
  return s * polynomial(s * s, series_terms(s, 5, 11), [](int k) { return 2.0 / (2 * k + 1); });
}

/// With x = m * 2^e and m near 1, gives log(m) * of_mantissa + e * of_exponent.
Expr scaled_log(const Expr& x, double of_mantissa, double of_exponent) {
  const Expr fraction = same_type_call("mantissa_of", x);
  const Expr low = fraction < std::numbers::sqrt2 / 2;
  const Expr mantissa = select(low, fraction * 2.0, fraction);
  const Expr exponent = cast(ir::call("exponent_of", DType::Int32, {x}) - low, x.type());
  const Expr usual = log_ratio((mantissa - 1.0) / (mantissa + 1.0)) * of_mantissa + exponent * of_exponent;
  return select(x > 0.0, select(is_infinite(x), x, usual), select(x == 0.0, -kInfinity, kNotANumber));
}

/// Whether a remainder with the dividend's sign differs from the one with the divisor's.
Expr needs_flooring(const Expr& remainder, const Expr& y) {
  return (remainder != 0) & ((remainder < 0) ^ (y < 0));
}

Expr real_power(const Expr& x, const Expr& y) {
  constexpr double kMostSquared = 64;
  const Expr whole = y == trunc(y);
  const Expr odd = whole & (trunc(y * 0.5) != y * 0.5);
  const Expr base = absolute(x);
  const Expr general = select((base == 1.0) & is_infinite(y), 1.0, exp(y * log(base)));
  const Expr with_sign =
      select((x < 0.0) & ~whole & is_finite(x), kNotANumber, select(odd, copy_sign(general, x), general));
  // Multiplying keeps results such as 3^2 exact.
  const Expr small = whole & (absolute(y) <= kMostSquared);
  const Expr count = cast(select(small, absolute(y), 0.0), DType::Int32);
  const Expr product = ir::call("natural_power", x.type(), {x, count});
  return select(x == 1.0, 1.0, select(small, select(y < 0.0, 1.0 / product, product), with_sign));
}

Expr is_valid_shift(const Expr& x, const Expr& count) {
  return (count >= 0) & (count < 8 * size_of(x.type()));
}

}  // namespace

Expr like(const Expr& model, double value) { return ir::constant(value, model.type()); }

std::optional<double> literal(const Expr& value) {
  return value->op == ir::Op::Constant ? std::optional(value->number()) : std::nullopt;
}

Expr lowest(DType type) { return ir::identity_of(Reduction::Maximum, type); }
Expr highest(DType type) { return ir::identity_of(Reduction::Minimum, type); }

Expr polynomial(const Expr& x, int count, FunctionRef<double(int)> coefficient) {
  Expr sum = like(x, coefficient(count - 1));
  for (int k = count - 2; k >= 0; --k) sum = sum * x + coefficient(k);
  return sum;
}

Expr absolute(const Expr& x) { return x.type() == DType::Bool ? x : same_type_call("abs", x); }
Expr sign(const Expr& x) { return cast((x > 0) - (x < 0), x.type()); }

Expr clamp(const Expr& x, const Expr& low, const Expr& high) {
  const Expr raised = low.empty() ? x : maximum(x, low);
  return high.empty() ? raised : minimum(raised, high);
}

Expr is_nan(const Expr& x) { return floating_test("isnan", x); }
Expr is_infinite(const Expr& x) { return floating_test("isinf", x); }
Expr is_finite(const Expr& x) { return ~(is_nan(x) | is_infinite(x)); }
Expr sign_bit(const Expr& x) { return is_floating(x.type()) ? floating_test("sign_bit", x) : x < 0; }
Expr floor(const Expr& x) { return rounding_call("floor", x); }
Expr ceil(const Expr& x) { return rounding_call("ceil", x); }
Expr trunc(const Expr& x) { return rounding_call("trunc", x); }
Expr round_to_even(const Expr& x) { return rounding_call("roundEven", x); }

Expr trunc_divide(const Expr& x, const Expr& y) {
  const DType type = std::max(x.type(), DType::Int32);
  return ir::call("truncated_quotient", type, {cast(x, type), cast(y, type)});
}

Expr trunc_remainder(const Expr& x, const Expr& y) {
  if (is_floating(x.type())) return ir::call("truncated_remainder", x.type(), {x, y});
  return select(y == 0, 0, x - trunc_divide(x, y) * y);
}

Expr floor_remainder(const Expr& x, const Expr& y) {
  const Expr remainder = trunc_remainder(x, y);
  return select(needs_flooring(remainder, y), remainder + y, remainder);
}

Expr floor_divide(const Expr& x, const Expr& y) {
  const Expr remainder = trunc_remainder(x, y);
  if (!is_floating(x.type())) return trunc_divide(x, y) - needs_flooring(remainder, y);
  // The difference is a multiple of y, so rounding only removes the division's error.
  return select(y == 0.0, x / y, round_to_even(divide(x - remainder, y)) - needs_flooring(remainder, y));
}

Expr power(const Expr& x, const Expr& y) {
  const std::optional<double> known = literal(y);
  if (known == 0) return like(x, 1);
  if (known == 1) return x;
  if (known == 2) return x * x;
  if (known == 3) return x * x * x;
  if (!is_floating(x.type())) {
    const DType type = std::max(x.type(), DType::Int32);
    return ir::call("integer_power", type, {cast(x, type), cast(y, type)});
  }
  if (known == 0.5) return sqrt(x);
  if (known == -0.5) return rsqrt(x);
  if (known == -1) return 1.0 / x;
  if (known == -2) return 1.0 / (x * x);
  return real_power(x, y);
}

Expr shift_left(const Expr& x, const Expr& count) { return select(is_valid_shift(x, count), x << count, 0); }

Expr shift_right(const Expr& x, const Expr& count) {
  return select(is_valid_shift(x, count), x >> count, select(x < 0, -1, 0));
}

Expr divide(const Expr& x, const Expr& y) {
  const DType type = std::max({x.type(), y.type(), DType::Float32});
  if (type == DType::Float64) return x / y;
  if (const std::optional<double> known = literal(y)) {
    int exponent = 0;
    if (std::abs(std::frexp(*known, &exponent)) == 0.5 && std::abs(exponent) < 100)
      return cast(x, type) * (1 / *known);
  }
  return ir::call("rounded_quotient", type, {cast(x, type), cast(y, type)});
}

Expr copy_sign(const Expr& magnitude, const Expr& sign) {
  return ir::call("copy_sign", magnitude.type(), {magnitude, cast(sign, magnitude.type())});
}

Expr sqrt(const Expr& x) { return same_type_call("sqrt", x); }
Expr rsqrt(const Expr& x) { return same_type_call("inversesqrt", x); }

Expr hypot(const Expr& x, const Expr& y) {
  const Expr large = maximum(absolute(x), absolute(y));
  const Expr ratio = divide(minimum(absolute(x), absolute(y)), large);
  return select(is_infinite(x) | is_infinite(y), kInfinity,
                select(large == 0.0, 0.0, large * sqrt(ratio * ratio + 1.0)));
}

Expr expm1(const Expr& x) {
  const Expr series = x * polynomial(x, series_terms(x, 8, 15), [](int k) { return 1 / std::tgamma(k + 2); });
  return select(absolute(x) < 0.5, series, exp(x) - 1.0);
}

Expr log(const Expr& x) { return scaled_log(x, 1, ln2); }
Expr log2(const Expr& x) { return scaled_log(x, 1 / ln2, 1); }
Expr log1p(const Expr& x) { return select(absolute(x) < 0.25, log_ratio(x / (x + 2.0)), log(x + 1.0)); }
Expr sigmoid(const Expr& x) { return 1.0 / (exp(-x) + 1.0); }
Expr sin(const Expr& x) { return ir::call("shifted_sine", x.type(), {x, 0}); }
Expr cos(const Expr& x) { return ir::call("shifted_sine", x.type(), {x, 1}); }

Expr atan2(const Expr& y, const Expr& x) {
  const Expr across = absolute(x);
  const Expr up = absolute(y);
  const Expr slope =
      select(up == across, select(up == 0.0, 0.0, like(x, 1)), minimum(up, across) / maximum(up, across));
  // The series is for the angle from 0 or from pi / 4, whichever is nearer.
  const Expr steep = slope > std::numbers::sqrt2 - 1;
  const Expr t = select(steep, (slope - 1.0) / (slope + 1.0), slope);
  const Expr series = t * polynomial(-t * t, series_terms(x, 9, 21), [](int k) { return 1.0 / (2 * k + 1); });
  const Expr in_octant = select(steep, series + pi / 4, series);
  const Expr in_quadrant = select(up > across, pi / 2 - in_octant, in_octant);
  return copy_sign(select(sign_bit(x), pi - in_quadrant, in_quadrant), y);
}

Expr sinh(const Expr& x) {
  const Expr grown = expm1(absolute(x));
  return copy_sign(select(absolute(x) < 20.0, (grown + grown / (grown + 1.0)) * 0.5, cosh(x)), x);
}

Expr cosh(const Expr& x) {
  const Expr half = exp(absolute(x) - ln2);
  return half + 0.25 / half;
}

Expr tanh(const Expr& x) {
  const Expr grown = expm1(minimum(absolute(x), 20.0) * 2.0);
  return copy_sign(1.0 / (2.0 / grown + 1.0), x);
}

Expr asinh(const Expr& x) {
  const Expr a = absolute(x);
  const Expr huge = a > 1e9;
  const Expr logarithm = log1p(select(huge, a, a + a * a / (sqrt(a * a + 1.0) + 1.0)));
  return copy_sign(select(huge, logarithm + ln2, logarithm), x);
}

Expr acosh(const Expr& x) {
  const Expr excess = x - 1.0;
  const Expr huge = x > 1e9;
  const Expr logarithm = log1p(select(huge, excess, excess + sqrt(excess * (x + 1.0))));
  return select(x < 1.0, kNotANumber, select(huge, logarithm + ln2, logarithm));
}

Expr atanh(const Expr& x) {
  const Expr a = absolute(x);
  return copy_sign(log1p(a * 2.0 / (1.0 - a)) * 0.5, x);
}

}  // namespace pumice::ops
