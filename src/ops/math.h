// Scalar functions with PyTorch's special values, accurate to a few units in the last place in float32 and
// float64. GLSL's own log, pow and trigonometric functions promise far less, and do not exist for doubles.
#pragma once

#include <limits>

#include "ops/context.h"

namespace pumice::ops {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

/// A constant of the same type as `model`.
Expr like(const Expr& model, double value);
/// The value, if it is known while lowering.
std::optional<double> literal(const Expr& value);
/// The least and greatest values of a register type, infinities included.
Expr lowest(DType type);
Expr highest(DType type);
/// The sum of coefficient(k) * x^k for k below `count`.
Expr polynomial(const Expr& x, int count, FunctionRef<double(int)> coefficient);

// For any type

Expr absolute(const Expr& x);
Expr sign(const Expr& x);
Expr clamp(const Expr& x, const Expr& low, const Expr& high);
Expr is_nan(const Expr& x);
Expr is_infinite(const Expr& x);
Expr is_finite(const Expr& x);
/// True for -0 too.
Expr sign_bit(const Expr& x);
Expr floor(const Expr& x);
Expr ceil(const Expr& x);
Expr trunc(const Expr& x);
Expr round_to_even(const Expr& x);

// For two values of one type. Integer division by zero gives zero.

Expr floor_divide(const Expr& x, const Expr& y);
/// Integers only.
Expr trunc_divide(const Expr& x, const Expr& y);
/// With the sign of `y`, and with that of `x`.
Expr floor_remainder(const Expr& x, const Expr& y);
Expr trunc_remainder(const Expr& x, const Expr& y);
Expr power(const Expr& x, const Expr& y);
Expr shift_left(const Expr& x, const Expr& count);
Expr shift_right(const Expr& x, const Expr& count);

// For floating-point types

/// Rounded as IEEE 754 asks, which the `/` of a GPU is not: use it where the result may be rounded to an
/// integer.
Expr divide(const Expr& x, const Expr& y);
Expr copy_sign(const Expr& magnitude, const Expr& sign);
Expr sqrt(const Expr& x);
Expr rsqrt(const Expr& x);
Expr hypot(const Expr& x, const Expr& y);
Expr expm1(const Expr& x);
Expr log(const Expr& x);
Expr log2(const Expr& x);
Expr log1p(const Expr& x);
Expr sigmoid(const Expr& x);
Expr sin(const Expr& x);
Expr cos(const Expr& x);
Expr atan2(const Expr& y, const Expr& x);
Expr sinh(const Expr& x);
Expr cosh(const Expr& x);
Expr tanh(const Expr& x);
Expr asinh(const Expr& x);
Expr acosh(const Expr& x);
Expr atanh(const Expr& x);

// Special functions

Expr erf(const Expr& x);
Expr erfc(const Expr& x);
/// exp(x^2) * erfc(x).
Expr erfcx(const Expr& x);
Expr erfinv(const Expr& x);
/// The standard normal distribution function, with a small absolute error.
Expr normal_distribution(const Expr& x);
Expr lgamma(const Expr& x);
Expr digamma(const Expr& x);
/// exp(-|x|) times the modified Bessel function of order 0 or 1.
Expr scaled_bessel_i(int order, const Expr& x);

}  // namespace pumice::ops
