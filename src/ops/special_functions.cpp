// The error, gamma and Bessel functions of ops/math.h, from their series and continued fractions.
#include <array>
#include <cmath>
#include <numbers>

#include "ops/math.h"

namespace pumice::ops {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

/// The error function's series is used below this, and its continued fraction above.
constexpr double kErfSeriesLimit = 1.5;
/// B2, B4 and so on.
constexpr std::array kBernoulli = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};

bool is_double(const Expr& x) { return x.type() == DType::Float64; }

Expr erf_series(const Expr& x, int terms) {
  return x *
         polynomial(-x * x, terms, [](int k) { return 2 * inv_sqrtpi / (std::tgamma(k + 1) * (2 * k + 1)); });
}

Expr erf_series(const Expr& x) { return erf_series(x, is_double(x) ? 26 : 15); }

Expr erfcx_fraction(const Expr& x) {
  Expr denominator = x;
  for (int k = is_double(x) ? 90 : 22; k > 0; --k) denominator = x + (k / 2.0) / denominator;
  return inv_sqrtpi / denominator;
}

/// How far the gamma function's argument is raised for its asymptotic series to be accurate.
int gamma_shift(const Expr& x) { return is_double(x) ? 12 : 4; }

/// The distance to the nearest integer, as an angle.
Expr fraction_angle(const Expr& x) { return (x - round_to_even(x)) * pi; }

}  // namespace

Expr erf(const Expr& x) {
  if (is_double(x)) return select(absolute(x) < kErfSeriesLimit, erf_series(x), 1.0 - erfc(x));
  return select(absolute(x) < 0.5, erf_series(x, 6), normal_distribution(x * sqrt2) * 2.0 - 1.0);
}

Expr erfc(const Expr& x) {
  const Expr tail = exp(-x * x) * erfcx_fraction(absolute(x));
  return select(absolute(x) < kErfSeriesLimit, 1.0 - erf_series(x), select(x < 0.0, 2.0 - tail, tail));
}

Expr erfcx(const Expr& x) {
  return select(x >= kErfSeriesLimit, erfcx_fraction(absolute(x)), exp(x * x) * erfc(x));
}

Expr erfinv(const Expr& x) {
  const Expr a = absolute(x);
  // Winitzki's approximation, good to 0.2%, then Newton's method on the logarithm of erfc.
  constexpr double kShape = 0.147;
  const Expr logarithm = log1p(-a) + log1p(a);
  const Expr middle = logarithm * 0.5 + 2 / (pi * kShape);
  Expr root = select(a < 0.1, a * (0.5 / inv_sqrtpi),
                     sqrt(sqrt(middle * middle - logarithm * (1 / kShape)) - middle));
  for (int step = is_double(x) ? 3 : 2; step > 0; --step) {
    const Expr scaled = erfcx(root);
    const Expr log_erfc = select(root < 0.5, log1p(-erf_series(root)), log(scaled) - root * root);
    root = root + (log_erfc - log1p(-a)) * scaled * (0.5 / inv_sqrtpi);
  }
  return copy_sign(select(a == 1.0, kInfinity, root), x);
}

Expr normal_distribution(const Expr& x) {
  return is_double(x) ? erfc(x * (-1 / sqrt2)) * 0.5 : ir::call("normal_distribution", DType::Float32, {x});
}

Expr lgamma(const Expr& x) {
  const Expr a = absolute(x);
  const Expr small = a < gamma_shift(x);
  Expr rising = a;
  for (int k = 1; k < gamma_shift(x); ++k) rising = rising * (a + k);
  const Expr z = select(small, a + gamma_shift(x), a);
  const Expr correction = polynomial(1.0 / (z * z), is_double(x) ? 7 : 3,
                                     [](int k) { return kBernoulli[k] / ((2 * k + 2) * (2 * k + 1)); });
  const Expr stirling = (z - 0.5) * log(z) - z + std::log(2 * pi) / 2 + correction / z;
  const Expr positive = select((a == 1.0) | (a == 2.0), 0.0, stirling - log(select(small, rising, 1.0)));
  const Expr reflected = std::log(pi) - log(a * absolute(sin(fraction_angle(x)))) - positive;
  return select(is_infinite(x), kInfinity, select(x < 0.0, reflected, positive));
}

Expr digamma(const Expr& x) {
  const Expr a = select(x < 0.0, 1.0 - x, x);
  Expr steps = 1.0 / a;
  for (int k = 1; k < gamma_shift(x); ++k) steps = steps + 1.0 / (a + k);
  const Expr z = a + gamma_shift(x);
  const Expr inverse_square = 1.0 / (z * z);
  const Expr correction =
      polynomial(inverse_square, is_double(x) ? 7 : 4, [](int k) { return kBernoulli[k] / (2 * k + 2); });
  const Expr positive = log(z) - 0.5 / z - correction * inverse_square - steps;
  const Expr angle = fraction_angle(x);
  return select(x < 0.0, select(x == trunc(x), kNotANumber, positive - pi * cos(angle) / sin(angle)),
                positive);
}

Expr scaled_bessel_i(int order, const Expr& x) {
  const Expr a = absolute(x);
  const double limit = is_double(x) ? 20 : 10;
  // In units of the limit, so that the coefficients stay within float32's range.
  const Expr series = polynomial(a * a * (1 / (limit * limit)), is_double(x) ? 38 : 19, [&](int k) {
    return std::pow(limit / 2, 2 * k) / (std::tgamma(k + 1) * std::tgamma(k + 1 + order));
  });
  const Expr asymptotic = polynomial(1.0 / a, is_double(x) ? 24 : 10, [&](int k) {
    double coefficient = 1 / std::sqrt(2 * pi);
    for (int j = 1; j <= k; ++j) coefficient *= ((2 * j - 1) * (2 * j - 1) - 4 * order) / (8.0 * j);
    return coefficient;
  });
  const Expr value = select(a < limit, series * power(a * 0.5, order) * exp(-a), asymptotic * rsqrt(a));
  return order == 0 ? value : copy_sign(value, x);
}

}  // namespace pumice::ops
