// Operators that make a tensor from numbers, or from another of a different dtype.
#include <cmath>

#include "ops/math.h"
#include "ops/quantised.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

/// Serves full, zeros, ones and empty with their `_like` and `new_` forms. Empty tensors hold zeros.
Value lower_full(Context& op) {
  const Value fill = op.has("fill_value") ? op.value("fill_value")
                     : op.has("s")        ? op.value("s")
                                          : Value(op.is_named("ones") ? 1.0 : 0.0);
  const DType usual = op.has("self") ? op.input().dtype : op.has("s") ? DType::Float32 : result_type({fill});
  const Sizes sizes = op.has("size") ? op.indices("size") : sizes_of(op.value("self"));
  return filled(op, sizes, op.dtype("dtype", usual), element_of(op, fill));
}

Value lower_copy(Context& op) {
  const Tensor& x = op.input();
  const Value& source = op.values()[1];
  require_broadcastable(op, sizes_of(source), x.sizes, "the source");
  const auto* tensor = std::get_if<Tensor>(&source);
  if (tensor == nullptr) return filled(op, x.sizes, x.dtype, element_of(op, source));
  return expanded(op, convert(op, *tensor, x.dtype), x.sizes);
}

Value lower_to(Context& op) {
  const Tensor& x = op.input();
  const DType dtype = op.has("other") ? op.tensor("other").dtype : op.dtype("dtype", x.dtype);
  if (dtype == x.dtype || !is_floating(dtype)) return convert(op, x, dtype);
  // Int8 weights are often converted and then multiplied. Noting their source keeps them in 8 bits.
  if (x.dtype == DType::Int8) return dequantise(op, x, Affine::per_tensor(x.rank(), 1.0, 0), dtype);
  const Tensor converted = convert(op, x, dtype);
  if (const Quantised* source = quantised_source(op, x)) note_source(op, converted, *source);
  return converted;
}

/// For an int64 range PyTorch truncates the bounds first.
std::optional<Index> whole_number(const Value& number, DType dtype) {
  if (const auto* index = std::get_if<Index>(&number)) return *index;
  const auto* real = std::get_if<double>(&number);
  if (real == nullptr || !(std::abs(*real) <= 0x1p53)) return std::nullopt;
  if (*real != std::trunc(*real) && dtype != DType::Int64) return std::nullopt;
  return static_cast<std::int64_t>(*real);
}

Value lower_arange(Context& op) {
  const Values bounds = {op.has("start") ? op.value("start") : Value(Index(0)), op.value("end"),
                         op.has("step") ? op.value("step") : Value(Index(1))};
  const DType dtype = op.dtype("dtype", result_type(bounds));
  const double step = op.has("step") ? op.real("step") : 1;
  require(step != 0, "the step must not be zero");
  const std::optional<Index> first = whole_number(bounds[0], dtype);
  const std::optional<Index> end = whole_number(bounds[1], dtype);
  if (const std::optional<Index> given = whole_number(bounds[2], dtype); first && end && given) {
    const Index stride = op.specialise(*given);
    require(!stride.is(0), "the step must not be zero");
    const Index span = step > 0 ? *end - *first : *first - *end;
    require(op.holds(span >= 0), "the step leads away from the end");
    return op.map({ceil_div(span, step > 0 ? stride : -stride)}, dtype, [&](const Coords& at) {
      return cast(Expr(at[0]), DType::Int64) * Expr(stride) + Expr(*first);
    });
  }
  const double start = op.has("start") ? op.real("start") : 0;
  const double count = std::ceil((op.real("end") - start) / step);
  require(count >= 0 && count <= ir::kMaxElements, "the range has {} elements", count);
  return op.map({static_cast<std::int64_t>(count)}, dtype, [&](const Coords& at) {
    const Expr position = computed_as(Expr(at[0]), dtype);
    return position * computed_as(step, dtype) + computed_as(start, dtype);
  });
}

Value lower_linspace(Context& op) {
  const DType dtype = op.dtype("dtype", DType::Float32);
  const Index steps = op.index("steps");
  require(sizes_of(op.value("start")).empty() && sizes_of(op.value("end")).empty(),
          "the ends must have rank 0");
  const Expr start = computed_as(element_of(op, op.value("start")), dtype);
  const Expr end = computed_as(element_of(op, op.value("end")), dtype);
  return op.map({steps}, dtype, [&](const Coords& at) {
    const Expr gaps(max(steps - 1, 1));
    if (!is_floating(dtype))
      return trunc_divide(cast(start, DType::Int64) * gaps + cast(end - start, DType::Int64) * Expr(at[0]),
                          gaps);
    // Each half is measured from its own end, so that both ends are exact.
    const Expr step = divide(end - start, gaps);
    return select(at[0] < max(steps / 2, 1), start + step * Expr(at[0]),
                  end - step * Expr(steps - 1 - at[0]));
  });
}

Value lower_eye(Context& op) {
  return op.map({op.index("n"), op.index(op.has("m") ? "m" : "n")}, op.dtype("dtype", DType::Float32),
                [](const Coords& at) { return Expr(at[0] == at[1]); });
}

Value lower_one_hot(Context& op) {
  const Tensor& x = op.input();
  const Index classes = op.index("num_classes");
  require_integer(x, "the input");
  if (op.holds(classes <= 0)) fail(ErrorKind::Unsupported, "num_classes must be given");
  return op.map(join({x.sizes, {classes}}), DType::Int64, [&](const Coords& at) {
    return Expr(ir::checked_index(x(before_last(at, 1)), classes) == at.back());
  });
}

Value lower_grid_priors(Context& op) {
  require_rank(op.input(), 2, ir::kMaxRank, "the input");
  const Sizes plane = tail(op.input().sizes, 2);
  return op.map({ir::product(plane), 2}, to_floating(op.input().dtype), [&](const Coords& at) {
    const Coords cell = ir::unflatten(at[0], plane);
    return (select(at[1] == 0, Expr(cell[1]), Expr(cell[0])) + op.real("offset")) * op.real("stride");
  });
}

constexpr Operator kCreation[] = {
    {"full", "int[] size, Scalar fill_value, OPTIONS", lower_full},
    {"zeros ones", "int[] size, OPTIONS", lower_full},
    {"empty.memory_format", "int[] size, OPTIONS, Any memory_format=None", lower_full},
    {"empty_strided", "int[] size, Any stride, OPTIONS", lower_full},
    {"empty_permuted", "int[] size, Any physical_layout, OPTIONS", lower_full},
    {"dim_order_ops::_empty_dim_order", "int[] size, OPTIONS, Any dim_order=None", lower_full},
    {"full_like", "Tensor self, Scalar fill_value, OPTIONS, Any memory_format=None", lower_full},
    {"zeros_like ones_like empty_like zero", "Tensor self, OPTIONS, Any memory_format=None", lower_full},
    {"new_full", "Tensor self, int[] size, Scalar fill_value, OPTIONS", lower_full},
    {"new_zeros new_ones new_empty", "Tensor self, int[] size, OPTIONS", lower_full},
    {"scalar_tensor", "Scalar s, OPTIONS", lower_full},
    {"fill.Scalar fill.Tensor", "Tensor self, Operand value", lower_copy},
    {"copy", "Tensor self, Operand src, bool non_blocking=False", lower_copy},
    {"_to_copy", "Tensor self, OPTIONS, bool non_blocking=False, Any memory_format=None", lower_to},
    {"dim_order_ops::_to_dim_order_copy", "Tensor self, OPTIONS, bool non_blocking=False, Any dim_order=None",
     lower_to},
    {"to.dtype prims::convert_element_type quantized_decomposed::convert_element_type.no_fuse",
     "Tensor self, ScalarType dtype, bool non_blocking=False, bool copy=False, Any memory_format=None",
     lower_to},
    {"to.dtype_layout",
     "Tensor self, OPTIONS, bool non_blocking=False, bool copy=False, Any memory_format=None", lower_to},
    {"to.device",
     "Tensor self, Any device, ScalarType dtype, bool non_blocking=False, bool copy=False, Any "
     "memory_format=None",
     lower_to},
    {"to.other type_as",
     "Tensor self, Tensor other, bool non_blocking=False, bool copy=False, Any memory_format=None", lower_to},
    {"arange", "Scalar end, OPTIONS", lower_arange},
    {"arange.start", "Scalar start, Scalar end, OPTIONS", lower_arange},
    {"arange.start_step", "Scalar start, Scalar end, Scalar step=1, OPTIONS", lower_arange},
    {"linspace linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor",
     "Operand start, Operand end, int steps, OPTIONS", lower_linspace},
    {"eye", "int n, OPTIONS", lower_eye},
    {"eye.m", "int n, int m, OPTIONS", lower_eye},
    {"one_hot", "Tensor self, int num_classes=-1", lower_one_hot},
    {"et_vk::grid_priors", "Tensor self, int stride, float offset", lower_grid_priors},
};

}  // namespace

Operators creation_operators() { return kCreation; }

}  // namespace pumice::ops
