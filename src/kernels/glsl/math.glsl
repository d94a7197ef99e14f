// The scalar functions that need bits, loops or an exact order of operations. ops/math.cpp builds the
// rest on them. Each macro defines its functions once for every type that the kernel has.

#define DEFINE_INTEGER_FUNCTIONS(T)                                                         \
  T truncated_quotient(T x, T y) { return y == 0 ? T(0) : y == -1 ? -x : x / y; }           \
  T integer_power(T base, T exponent) {                                                     \
    if (exponent < 0) return abs(base) != 1 ? T(0) : (exponent & T(1)) != 0 ? base : T(1);  \
    T product = T(1);                                                                       \
    for (; exponent != 0; exponent >>= 1, base *= base) {                                   \
      if ((exponent & T(1)) != 0) product *= base;                                          \
    }                                                                                       \
    return product;                                                                         \
  }

#define DEFINE_REAL_FUNCTIONS(T, EXPONENTS, SINE_TERMS)                                     \
  T mantissa_of(T x) {                                                                      \
    int exponent;                                                                           \
    return frexp(x, exponent);                                                              \
  }                                                                                         \
  int exponent_of(T x) {                                                                    \
    int exponent;                                                                           \
    frexp(x, exponent);                                                                     \
    return exponent;                                                                        \
  }                                                                                         \
  T natural_power(T base, int exponent) {                                                   \
    T product = T(1);                                                                       \
    for (; exponent != 0; exponent >>= 1, base *= base) {                                   \
      if ((exponent & 1) != 0) product *= base;                                             \
    }                                                                                       \
    return product;                                                                         \
  }                                                                                         \
  /* Long division in base 2, in which every step is exact. */                              \
  T truncated_remainder(T x, T y) {                                                         \
    if (isinf(x) || isnan(y) || y == 0) return T(uintBitsToFloat(0x7fc00000u));             \
    T rest = abs(x);                                                                        \
    T unit = mantissa_of(abs(y));                                                           \
    for (int step = 0; step < EXPONENTS && rest >= abs(y); ++step) {                        \
      rest -= ldexp(unit, exponent_of(rest) - int(mantissa_of(rest) < unit));               \
    }                                                                                       \
    return copy_sign(rest, x);                                                              \
  }                                                                                         \
  /* sin(angle + quadrant * pi / 2) for |angle| up to pi / 4, by Taylor's series. */        \
  T sine_in_quadrant(T angle, int quadrant) {                                               \
    T square = angle * angle;                                                               \
    T sine = T(1);                                                                          \
    T cosine = T(1);                                                                        \
    for (int k = 2 * SINE_TERMS; k > 0; k -= 2) {                                           \
      sine = T(1) - sine * square * (T(1) / T(k * (k + 1)));                                \
      cosine = T(1) - cosine * square * (T(1) / T(k * (k - 1)));                            \
    }                                                                                       \
    T value = (quadrant & 1) == 0 ? sine * angle : cosine;                                  \
    return (quadrant & 2) == 0 ? value : -value;                                            \
  }

bool sign_bit(float x) { return floatBitsToInt(x) < 0; }

float copy_sign(float magnitude, float sign) {
  return uintBitsToFloat((floatBitsToUint(magnitude) & 0x7fffffffu) | (floatBitsToUint(sign) & 0x80000000u));
}

DEFINE_INTEGER_FUNCTIONS(int)
DEFINE_REAL_FUNCTIONS(float, 280, 4)

float upper_half(float x) { return uintBitsToFloat(floatBitsToUint(x) & 0xfffff000u); }

// One correction by the exact residual. Products of halves are exact whether or not the device fuses them.
float rounded_quotient(float x, float y) {
  float inverse = 1.0 / y;
  precise float estimate = x / y;
  precise float estimate_low = estimate - upper_half(estimate);
  precise float y_low = y - upper_half(y);
  precise float residual = x - upper_half(estimate) * upper_half(y) - upper_half(estimate) * y_low -
                           estimate_low * upper_half(y) - estimate_low * y_low;
  precise float correction = residual * inverse;
  precise float corrected = estimate + correction;
  return abs(correction) < abs(estimate) && abs(x) > 1e-30 ? corrected : estimate;
}

// The bits of 1 / (2 pi), after one word of zeros.
const uint kTurnsPerRadian[8] = uint[](0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u,
                                       0x4f10e410u, 0x7f9458eau);

uint turn_bits(uint first) {
  uint shift = first & 31u;
  return (kTurnsPerRadian[first >> 5] << shift) | (kTurnsPerRadian[(first >> 5) + 1u] >> 1 >> (31u - shift));
}

// sin(x + quadrants * pi / 2). The fraction of a turn is found in 64-bit fixed point, so any x is accurate.
float shifted_sine(float x, int quadrants) {
  if (abs(x) < 0.78) return sine_in_quadrant(x, quadrants);
  if (isinf(x) || isnan(x)) return uintBitsToFloat(0x7fc00000u);
  uint bits = floatBitsToUint(abs(x));
  uint mantissa = (bits & 0x7fffffu) | 0x800000u;
  uint first = clamp(bits >> 23, 118u, 254u) - 118u;
  uint middle_high, middle_low, last_high, last_low, carry;
  umulExtended(mantissa, turn_bits(first + 32u), middle_high, middle_low);
  umulExtended(mantissa, turn_bits(first + 64u), last_high, last_low);
  uint low = uaddCarry(middle_low, last_high, carry);
  uint high = mantissa * turn_bits(first) + middle_high + carry;
  int quadrant = int((high + 0x20000000u) >> 30);
  float angle = (float(int(high << 2) >> 2) + float(low) * 2.3283064365386963e-10) * 1.4629180792671596e-9;
  return x < 0.0 ? sine_in_quadrant(-angle, quadrants - quadrant)
                 : sine_in_quadrant(angle, quadrants + quadrant);
}

// A minimax fit to log2 of the tail, falling without limit so that no clamp is needed.
// The fit moves the result by less than 2e-8.
float normal_distribution(float x) {
  float a = abs(x);
  float fit = ((-2.33493731e-6 * a + 3.373767e-5) * a - 1.61293113e-4) * a - 1.91705339e-4;
  fit = (((fit * a + 7.12686753e-3) * a - 5.25336148e-2) * a - 0.459198281) * a - 1.15110604;
  float tail = exp2(fit * a - 1.0);
  return x < 0.0 ? tail : 1.0 - tail;
}

#if HAS_INT64
DEFINE_INTEGER_FUNCTIONS(int64_t)
#endif

#if HAS_FLOAT64
bool sign_bit(double x) { return int(unpackDouble2x32(x).y) < 0; }

#define double_bits(x) unpack_int64(pack_float64(x))

double copy_sign(double magnitude, double sign) { return sign_bit(sign) ? -abs(magnitude) : abs(magnitude); }

DEFINE_REAL_FUNCTIONS(double, 2100, 8)

// pi / 2 is taken away in pieces of 24 bits, whose multiples are exact for |x| up to 8e8.
double shifted_sine(double x, int quadrants) {
  double count = roundEven(x * 0.6366197723675814lf);
  precise double angle = x - count * 1.5707963109016418lf - count * 1.5893252935939017e-8lf -
                         count * 1.8375890629155006e-15lf - count * 1.1644211747377496e-22lf;
  return sine_in_quadrant(angle, quadrants + int(count - 4.0lf * floor(count * 0.25lf)));
}
#endif
