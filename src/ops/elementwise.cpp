#include <cmath>
#include <numbers>

#include "ops/math.h"
#include "ops/table.h"
#include "ops/tensors.h"

namespace pumice::ops {
namespace {

// How dtypes combine. Tensors and operands decide the common dtype, and scalars are converted to it.

DType common_dtype(Context& op) {
  Values operands;
  Values tensors;
  for (std::size_t i = 0; i < op.schema().size(); ++i) {
    if (op.schema()[i].type > Type::Operand) continue;
    operands.push_back(op.values()[i]);
    if (std::holds_alternative<Tensor>(operands.back())) tensors.push_back(operands.back());
  }
  const DType common = result_type(operands);
  // A file may hold 2.0 as 2, or the reverse. Then only the result's dtype tells.
  const DType recorded = op.recorded_dtype().value_or(common);
  if (recorded == DType::Bool || is_floating(recorded) == is_floating(common)) return common;
  return is_floating(recorded) ? recorded : promote_types(result_type(tensors), recorded);
}

/// Exporters turn numbers into constants of rank 0. As literals they choose shorter formulas.
Value as_literal(Context& op, const Value& operand) {
  const auto* tensor = std::get_if<Tensor>(&operand);
  if (tensor == nullptr || tensor->rank() > 0 || tensor->dtype == DType::Bool) return operand;
  const std::optional<double> known = op.builder().constant_item(*tensor);
  return known && (is_floating(tensor->dtype) || std::abs(*known) < 0x1p53) ? Value(*known) : operand;
}

Tensor evaluate(Context& op, DType operands, DType result, FunctionRef<Expr(Terms)> formula) {
  Sizes sizes;
  for (const Value& value : op.values()) sizes = broadcast(op, sizes, sizes_of(value));
  return op.map(sizes, result, [&](const Coords& at) {
    std::vector<Expr> terms;
    for (std::size_t i = 0; i < op.schema().size(); ++i) {
      if (op.schema()[i].type > Type::Float) continue;
      terms.emplace_back();
      if (op.values()[i].index() == 0) continue;
      const Expr term = element_of(op, i == 0 ? op.values()[i] : as_literal(op, op.values()[i]), at);
      // Numbers are rounded to a 16-bit dtype only to be compared.
      terms.back() = result == DType::Bool && op.schema()[i].type <= Type::Operand
                         ? cast(term, operands)
                         : computed_as(term, operands);
    }
    return formula(terms);
  });
}

Value promoted(Context& op) {
  const DType dtype = common_dtype(op);
  return evaluate(op, dtype, dtype, op.entry().formula);
}

Value floating(Context& op) {
  const DType dtype = to_floating(common_dtype(op));
  return evaluate(op, dtype, dtype, op.entry().formula);
}

Value bitwise(Context& op) {
  require(!is_floating(common_dtype(op)), "needs integers or bools, but got {}", name_of(common_dtype(op)));
  return promoted(op);
}

Value comparison(Context& op) { return evaluate(op, common_dtype(op), DType::Bool, op.entry().formula); }

Value logical(Context& op) { return evaluate(op, DType::Bool, DType::Bool, op.entry().formula); }

// Formulas too long for a line

Expr softplus(const Expr& x) { return log1p(exp(-absolute(x))) + maximum(x, 0.0); }

Expr exponential_linear(const Expr& x, const Expr& alpha, const Expr& scale, const Expr& input_scale) {
  return select(x > 0.0, x, expm1(x * input_scale) * alpha) * scale;
}

Expr hard_sigmoid(const Expr& x) { return clamp(x + 3.0, 0.0, 6.0) * (1.0 / 6); }

Expr cosine_of_arcsine(const Expr& x) { return sqrt((1.0 - x) * (x + 1.0)); }

Expr logit(Terms x) {
  const Expr p = x[1].empty() ? x[0] : select(x[0] < x[1], x[1], minimum(x[0], 1.0 - x[1]));
  return log(p / (1.0 - p));
}

Expr log_add_exp(const Expr& x, const Expr& y) {
  return select(is_infinite(x) & (x == y), x, maximum(x, y) + log1p(exp(-absolute(x - y))));
}

Expr times_logarithm(const Expr& x, const Expr& y, const Expr& logarithm) {
  return select((x == 0.0) & ~is_nan(y), 0.0, x * logarithm);
}

Expr interpolate(Terms x) {
  const Expr span = x[1] - x[0];
  return select(absolute(x[2]) < 0.5, x[0] + x[2] * span, x[1] - span * (1.0 - x[2]));
}

Expr is_close(Terms x) {
  const Expr distance = absolute(x[0] - x[1]);
  return (x[0] == x[1]) | (is_finite(distance) & (distance <= x[3] + absolute(x[2] * x[1])));
}

// Operators with an option, or with a rule of their own

Value lower_divide(Context& op) {
  const std::string_view mode = op.text("rounding_mode");
  require(mode.empty() || mode == "floor" || mode == "trunc", "rounding_mode '{}' is unknown", mode);
  const DType dtype = mode.empty() ? to_floating(common_dtype(op)) : common_dtype(op);
  return evaluate(op, dtype, dtype, [&](Terms x) {
    if (mode.empty()) return divide(x[0], x[1]);
    if (mode == "floor") return floor_divide(x[0], x[1]);
    // A 16-bit quotient is rounded before it is truncated.
    return is_floating(dtype) ? trunc(cast(divide(x[0], x[1]), dtype)) : trunc_divide(x[0], x[1]);
  });
}

Value lower_gelu(Context& op) {
  const std::string_view form = op.text("approximate");
  require(form == "none" || form == "tanh", "approximate '{}' is unknown", form);
  require_floating(op.input());
  return evaluate(op, op.input().dtype, op.input().dtype, [&](Terms x) {
    if (form == "none") return x[0] * normal_distribution(x[0]);
    // (1 + tanh(u)) / 2 is the sigmoid of 2u.
    const double slope = std::sqrt(8 / std::numbers::pi);
    return x[0] * sigmoid(x[0] * (x[0] * x[0] * (slope * 0.044715) + slope));
  });
}

Value lower_round(Context& op) {
  const auto decimals = static_cast<double>(op.integer("decimals"));
  const double scale = std::pow(10.0, std::abs(decimals));
  return evaluate(op, op.input().dtype, op.input().dtype, [&](Terms x) {
    return decimals < 0 ? round_to_even(divide(x[0], scale)) * scale
                        : divide(round_to_even(x[0] * scale), scale);
  });
}

Value lower_nan_to_num(Context& op) {
  const DType dtype = op.input().dtype;
  if (!is_floating(dtype)) return op.input();
  const double largest = dtype == DType::Float16    ? 65504
                         : dtype == DType::BFloat16 ? 0x1.fep127
                         : dtype == DType::Float32  ? std::numeric_limits<float>::max()
                                                    : std::numeric_limits<double>::max();
  return evaluate(op, dtype, dtype, [&](Terms x) {
    const auto given_or = [&](int term, double usual) {
      return x[term].empty() ? like(x[0], usual) : x[term];
    };
    const Expr bounded =
        select(is_infinite(x[0]), select(x[0] > 0.0, given_or(2, largest), given_or(3, -largest)), x[0]);
    return select(is_nan(x[0]), given_or(1, 0), bounded);
  });
}

Value lower_is_close(Context& op) {
  const bool equal_nan = op.flag("equal_nan");
  const Tensor close = evaluate(op, to_floating(common_dtype(op)), DType::Bool, [&](Terms x) {
    return is_close(x) | (is_nan(x[0]) & is_nan(x[1]) & equal_nan);
  });
  if (op.name() == "isclose") return close;
  return op.map({1}, DType::Bool,
                [&](const Coords&) { return op.reduce(Reduction::Minimum, close.sizes, close); });
}

Value choose(Context& op, const Value& condition, const Value& if_true, const Value& if_false, DType dtype) {
  const Sizes sizes =
      broadcast(op, sizes_of(condition), broadcast(op, sizes_of(if_true), sizes_of(if_false)));
  return op.map(sizes, dtype, [&](const Coords& at) {
    return select(element_of(op, condition, at), cast(element_of(op, as_literal(op, if_true), at), dtype),
                  cast(element_of(op, as_literal(op, if_false), at), dtype));
  });
}

Value lower_where(Context& op) {
  return choose(op, op.value("condition"), op.value("self"), op.value("other"),
                result_type({op.value("self"), op.value("other")}));
}

Value lower_masked_fill(Context& op) {
  return choose(op, op.value("mask"), op.value("value"), op.input(), op.input().dtype);
}

Value lower_prelu(Context& op) {
  const Tensor& x = op.input();
  Tensor slope = op.tensor("weight");
  if (op.name() == "prelu") {
    Sizes sizes(std::max(x.rank() - 1, 0), 1);
    if (x.rank() > 1) sizes[0] = ir::product(slope.sizes);
    slope = op.reshape(slope, sizes);
  }
  require_broadcastable(op, slope.sizes, x.sizes, "weight");
  return op.map(x.sizes, x.dtype, [&](const Coords& at) {
    return select(x(at) > 0, x(at), x(at) * element_of(op, slope, at));
  });
}

Value lower_glu(Context& op) {
  const Tensor& x = op.input();
  require_rank(x, 1, ir::kMaxRank, "the input");
  require_floating(x);
  const int dim = op.dim("dim", x.rank());
  require(op.holds(x.sizes[dim] % 2 == 0), "the size of dimension {} must be even", dim);
  const Index half = x.sizes[dim] / 2;
  return op.map(replaced(x.sizes, dim, half), x.dtype,
                [&](const Coords& at) { return x(at) * sigmoid(x(replaced(at, dim, at[dim] + half))); });
}

using std::numbers::ln10;
using std::numbers::ln2;
using std::numbers::pi;

constexpr std::string_view kUnary = "Tensor self";
constexpr std::string_view kBinary = "Operand self, Operand other";
constexpr std::string_view kWithAlpha = "Operand self, Operand other, Scalar alpha=1";
constexpr std::string_view kBounds = "Tensor self, Operand? min=None, Operand? max=None";
constexpr std::string_view kTernary = "Tensor self, Tensor tensor1, Tensor tensor2, Scalar value=1";
constexpr std::string_view kShrink = "Tensor self, Scalar lambd=0.5";
constexpr std::string_view kClamped = "Operand input, Operand other, Scalar? output_min, Scalar? output_max";

// clang-format off
constexpr Operator kElementwise[] = {
  // Arithmetic
  {"add.Tensor add.Scalar", kWithAlpha, promoted, [](Terms x) { return x[0] + x[1] * x[2]; }},
  {"sub.Tensor sub.Scalar subtract.Tensor", kWithAlpha, promoted, [](Terms x) { return x[0] - x[1] * x[2]; }},
  {"rsub.Tensor rsub.Scalar", kWithAlpha, promoted, [](Terms x) { return x[1] - x[0] * x[2]; }},
  {"mul.Tensor mul.Scalar multiply.Tensor", kBinary, promoted, [](Terms x) { return x[0] * x[1]; }},
  {"div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode true_divide.Tensor",
   "Operand self, Operand other, str? rounding_mode=None", lower_divide},
  {"floor_divide floor_divide.Scalar", kBinary, promoted, [](Terms x) { return floor_divide(x[0], x[1]); }},
  {"remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", kBinary, promoted,
   [](Terms x) { return floor_remainder(x[0], x[1]); }},
  {"fmod.Tensor fmod.Scalar", kBinary, promoted, [](Terms x) { return trunc_remainder(x[0], x[1]); }},
  {"pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar pow.Tensor", "Operand self, Operand exponent", promoted,
   [](Terms x) { return power(x[0], x[1]); }},
  {"square", kUnary, promoted, [](Terms x) { return x[0] * x[0]; }},
  {"addcmul", kTernary, promoted, [](Terms x) { return x[0] + x[3] * x[1] * x[2]; }},
  {"addcdiv", kTernary, floating, [](Terms x) { return x[0] + x[3] * x[1] / x[2]; }},
  {"lerp.Tensor lerp.Scalar", "Tensor self, Tensor end, Operand weight", floating, interpolate},
  {"neg negative", kUnary, promoted, [](Terms x) { return -x[0]; }},
  {"abs absolute", kUnary, promoted, [](Terms x) { return absolute(x[0]); }},
  {"sign sgn", kUnary, promoted, [](Terms x) { return sign(x[0]); }},
  {"copysign.Tensor copysign.Scalar", kBinary, floating, [](Terms x) { return copy_sign(x[0], x[1]); }},
  {"reciprocal", kUnary, floating, [](Terms x) { return divide(1.0, x[0]); }},
  {"maximum max.other", kBinary, promoted, [](Terms x) { return maximum(x[0], x[1]); }},
  {"minimum min.other", kBinary, promoted, [](Terms x) { return minimum(x[0], x[1]); }},
  {"fmax", kBinary, promoted, [](Terms x) { return select(is_nan(x[0]) | (x[1] > x[0]), x[1], x[0]); }},
  {"fmin", kBinary, promoted, [](Terms x) { return select(is_nan(x[0]) | (x[1] < x[0]), x[1], x[0]); }},
  {"clamp clamp.Tensor clip clip.Tensor", kBounds, promoted, [](Terms x) { return clamp(x[0], x[1], x[2]); }},
  {"clamp_min clamp_min.Tensor", "Tensor self, Operand min", promoted,
   [](Terms x) { return maximum(x[0], x[1]); }},
  {"clamp_max clamp_max.Tensor", "Tensor self, Operand max", promoted,
   [](Terms x) { return minimum(x[0], x[1]); }},
  {"et_vk::binary_add_with_clamp", kClamped, promoted,
   [](Terms x) { return clamp(x[0] + x[1], x[2], x[3]); }},
  {"et_vk::binary_sub_with_clamp", kClamped, promoted,
   [](Terms x) { return clamp(x[0] - x[1], x[2], x[3]); }},
  {"et_vk::binary_mul_with_clamp", kClamped, promoted,
   [](Terms x) { return clamp(x[0] * x[1], x[2], x[3]); }},
  {"et_vk::binary_div_with_clamp", kClamped, floating,
   [](Terms x) { return clamp(x[0] / x[1], x[2], x[3]); }},

  // Rounding
  {"floor", kUnary, promoted, [](Terms x) { return floor(x[0]); }},
  {"ceil", kUnary, promoted, [](Terms x) { return ceil(x[0]); }},
  {"trunc fix", kUnary, promoted, [](Terms x) { return trunc(x[0]); }},
  {"frac", kUnary, promoted, [](Terms x) { return x[0] - trunc(x[0]); }},
  {"round", kUnary, promoted, [](Terms x) { return round_to_even(x[0]); }},
  {"round.decimals", "Tensor self, int decimals", lower_round},
  {"nan_to_num", "Tensor self, float? nan=None, float? posinf=None, float? neginf=None", lower_nan_to_num},

  // Powers and logarithms
  {"sqrt", kUnary, floating, [](Terms x) { return sqrt(x[0]); }},
  {"rsqrt", kUnary, floating, [](Terms x) { return rsqrt(x[0]); }},
  {"hypot", kBinary, floating, [](Terms x) { return hypot(x[0], x[1]); }},
  {"exp", kUnary, floating, [](Terms x) { return exp(x[0]); }},
  {"exp2", kUnary, floating, [](Terms x) { return power(like(x[0], 2), x[0]); }},
  {"expm1", kUnary, floating, [](Terms x) { return expm1(x[0]); }},
  {"log", kUnary, floating, [](Terms x) { return log(x[0]); }},
  {"log2", kUnary, floating, [](Terms x) { return log2(x[0]); }},
  {"log10", kUnary, floating, [](Terms x) { return divide(log(x[0]), ln10); }},
  {"log1p", kUnary, floating, [](Terms x) { return log1p(x[0]); }},
  {"logit", "Tensor self, float? eps=None", floating, logit},
  {"logaddexp", kBinary, floating, [](Terms x) { return log_add_exp(x[0], x[1]); }},
  {"logaddexp2", kBinary, floating, [](Terms x) { return log_add_exp(x[0] * ln2, x[1] * ln2) * (1 / ln2); }},
  {"xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other", kBinary, floating,
   [](Terms x) { return times_logarithm(x[0], x[1], log(x[1])); }},
  {"special_xlog1py", kBinary, floating, [](Terms x) { return times_logarithm(x[0], x[1], log1p(x[1])); }},

  // Trigonometry
  {"sin", kUnary, floating, [](Terms x) { return sin(x[0]); }},
  {"cos", kUnary, floating, [](Terms x) { return cos(x[0]); }},
  {"tan", kUnary, floating, [](Terms x) { return sin(x[0]) / cos(x[0]); }},
  {"asin", kUnary, floating, [](Terms x) { return atan2(x[0], cosine_of_arcsine(x[0])); }},
  {"acos", kUnary, floating, [](Terms x) { return atan2(cosine_of_arcsine(x[0]), x[0]); }},
  {"atan", kUnary, floating, [](Terms x) { return atan2(x[0], like(x[0], 1)); }},
  {"atan2", kBinary, floating, [](Terms x) { return atan2(x[0], x[1]); }},
  {"sinh", kUnary, floating, [](Terms x) { return sinh(x[0]); }},
  {"cosh", kUnary, floating, [](Terms x) { return cosh(x[0]); }},
  {"tanh", kUnary, floating, [](Terms x) { return tanh(x[0]); }},
  {"asinh", kUnary, floating, [](Terms x) { return asinh(x[0]); }},
  {"acosh", kUnary, floating, [](Terms x) { return acosh(x[0]); }},
  {"atanh", kUnary, floating, [](Terms x) { return atanh(x[0]); }},
  {"deg2rad", kUnary, floating, [](Terms x) { return x[0] * (pi / 180); }},
  {"rad2deg", kUnary, floating, [](Terms x) { return x[0] * (180 / pi); }},

  // Special functions
  {"erf", kUnary, floating, [](Terms x) { return erf(x[0]); }},
  {"erfc", kUnary, floating, [](Terms x) { return erfc(x[0]); }},
  {"special_erfcx", kUnary, floating, [](Terms x) { return erfcx(x[0]); }},
  {"erfinv", kUnary, floating, [](Terms x) { return erfinv(x[0]); }},
  {"lgamma", kUnary, floating, [](Terms x) { return lgamma(x[0]); }},
  {"digamma", kUnary, floating, [](Terms x) { return digamma(x[0]); }},
  {"special_i0e", kUnary, floating, [](Terms x) { return scaled_bessel_i(0, x[0]); }},
  {"special_i1e", kUnary, floating, [](Terms x) { return scaled_bessel_i(1, x[0]); }},
  {"i0 special_modified_bessel_i0", kUnary, floating,
   [](Terms x) { return scaled_bessel_i(0, x[0]) * exp(absolute(x[0])); }},
  {"special_i1 special_modified_bessel_i1", kUnary, floating,
   [](Terms x) { return scaled_bessel_i(1, x[0]) * exp(absolute(x[0])); }},

  // Activations
  {"relu", kUnary, promoted, [](Terms x) { return maximum(x[0], 0); }},
  {"relu6", kUnary, promoted, [](Terms x) { return clamp(x[0], 0, 6); }},
  {"hardtanh", "Tensor self, Scalar min_val=-1, Scalar max_val=1", promoted,
   [](Terms x) { return clamp(x[0], x[1], x[2]); }},
  {"leaky_relu", "Tensor self, Scalar negative_slope=0.01", floating,
   [](Terms x) { return select(x[0] > 0.0, x[0], x[0] * x[1]); }},
  {"prelu _prelu_kernel", "Tensor self, Tensor weight", lower_prelu},
  {"threshold", "Tensor self, Scalar threshold, Scalar value", promoted,
   [](Terms x) { return select(x[0] <= x[1], x[2], x[0]); }},
  {"elu", "Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1", floating,
   [](Terms x) { return exponential_linear(x[0], x[1], x[2], x[3]); }},
  {"celu", "Tensor self, Scalar alpha=1.0", floating,
   [](Terms x) { return exponential_linear(x[0], x[1], 1.0, 1.0 / x[1]); }},
  {"selu", kUnary, floating,
   [](Terms x) { return exponential_linear(x[0], 1.6732632423543772, 1.0507009873554805, 1.0); }},
  {"gelu", "Tensor self, str approximate='none'", lower_gelu},
  {"sigmoid", kUnary, floating, [](Terms x) { return sigmoid(x[0]); }},
  {"log_sigmoid", kUnary, floating, [](Terms x) { return -softplus(-x[0]); }},
  {"silu", kUnary, floating, [](Terms x) { return x[0] * sigmoid(x[0]); }},
  {"mish", kUnary, floating, [](Terms x) { return x[0] * tanh(softplus(x[0])); }},
  {"softplus", "Tensor self, Scalar beta=1, Scalar threshold=20", floating,
   [](Terms x) { return select(x[0] * x[1] > x[2], x[0], softplus(x[0] * x[1]) / x[1]); }},
  {"hardsigmoid", kUnary, floating, [](Terms x) { return hard_sigmoid(x[0]); }},
  {"hardswish", kUnary, floating, [](Terms x) { return x[0] * hard_sigmoid(x[0]); }},
  {"hardshrink", kShrink, floating, [](Terms x) { return select(absolute(x[0]) <= x[1], 0.0, x[0]); }},
  {"softshrink", kShrink, floating, [](Terms x) { return x[0] - clamp(x[0], -x[1], x[1]); }},
  {"glu", "Tensor self, int dim=-1", lower_glu},

  // Comparison and choice
  {"eq.Tensor eq.Scalar", kBinary, comparison, [](Terms x) { return x[0] == x[1]; }},
  {"ne.Tensor ne.Scalar", kBinary, comparison, [](Terms x) { return x[0] != x[1]; }},
  {"lt.Tensor lt.Scalar", kBinary, comparison, [](Terms x) { return x[0] < x[1]; }},
  {"le.Tensor le.Scalar", kBinary, comparison, [](Terms x) { return x[0] <= x[1]; }},
  {"gt.Tensor gt.Scalar", kBinary, comparison, [](Terms x) { return x[0] > x[1]; }},
  {"ge.Tensor ge.Scalar", kBinary, comparison, [](Terms x) { return x[0] >= x[1]; }},
  {"isnan", kUnary, comparison, [](Terms x) { return is_nan(x[0]); }},
  {"isinf", kUnary, comparison, [](Terms x) { return is_infinite(x[0]); }},
  {"isfinite", kUnary, comparison, [](Terms x) { return is_finite(x[0]); }},
  {"isposinf", kUnary, comparison, [](Terms x) { return is_infinite(x[0]) & (x[0] > 0); }},
  {"isneginf", kUnary, comparison, [](Terms x) { return is_infinite(x[0]) & (x[0] < 0); }},
  {"signbit", kUnary, comparison, [](Terms x) { return sign_bit(x[0]); }},
  {"isclose allclose.Tensor",
   "Tensor self, Tensor other, float rtol=1e-5, float atol=1e-8, bool equal_nan=False, "
   "bool dummy_param=False",
   lower_is_close},
  {"where.self where.Scalar where.ScalarSelf where.ScalarOther",
   "Tensor condition, Operand self, Operand other", lower_where},
  {"masked_fill.Scalar masked_fill.Tensor", "Tensor self, Tensor mask, Operand value", lower_masked_fill},

  // Logic and bits
  {"logical_not", kUnary, logical, [](Terms x) { return ~x[0]; }},
  {"logical_and", kBinary, logical, [](Terms x) { return x[0] & x[1]; }},
  {"logical_or", kBinary, logical, [](Terms x) { return x[0] | x[1]; }},
  {"logical_xor", kBinary, logical, [](Terms x) { return x[0] ^ x[1]; }},
  {"bitwise_not", kUnary, bitwise, [](Terms x) { return ~x[0]; }},
  {"bitwise_and.Tensor bitwise_and.Scalar __and__.Tensor __and__.Scalar", kBinary, bitwise,
   [](Terms x) { return x[0] & x[1]; }},
  {"bitwise_or.Tensor bitwise_or.Scalar __or__.Tensor __or__.Scalar", kBinary, bitwise,
   [](Terms x) { return x[0] | x[1]; }},
  {"bitwise_xor.Tensor bitwise_xor.Scalar __xor__.Tensor __xor__.Scalar", kBinary, bitwise,
   [](Terms x) { return x[0] ^ x[1]; }},
  {"bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Tensor __lshift__.Scalar",
   kBinary, bitwise, [](Terms x) { return shift_left(x[0], x[1]); }},
  {"bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Tensor __rshift__.Scalar",
   kBinary, bitwise, [](Terms x) { return shift_right(x[0], x[1]); }},
};
// clang-format on

}  // namespace

Operators elementwise_operators() { return kElementwise; }

}  // namespace pumice::ops
