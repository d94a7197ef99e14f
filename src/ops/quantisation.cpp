// The quantise, dequantise and choose-parameters operators of quantized_decomposed and torchao.
#include <algorithm>

#include "ops/groups.h"
#include "ops/math.h"
#include "ops/quantised.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

/// The first of these arguments that the operator has. The families name them differently.
const Value& first_given(Context& op, std::initializer_list<std::string_view> names) {
  const auto* name = std::ranges::find_if(names, [&](std::string_view one) { return op.has(one); });
  return op.value(name == names.end() ? *names.begin() : *name);
}

/// How many elements along each dimension share a scale.
Sizes block_sizes(Context& op) {
  const Tensor& x = op.input();
  Sizes block = x.sizes;
  if (op.has("block_size")) {
    block = op.indices("block_size");
    require(std::ssize(block) == x.rank(), "block_size has {} entries for rank {}", block.size(), x.rank());
    // A size that varies is exported at its bound.
    for (int dim = 0; dim < x.rank(); ++dim)
      block[dim] = op.holds(block[dim] > x.sizes[dim]) ? x.sizes[dim] : block[dim];
  } else if (op.has("axis")) {
    require_rank(x, 1, ir::kMaxRank, "the input");
    block[op.dim("axis", x.rank())] = 1;
  } else if (op.is_named("token") || op.is_named("row") || op.has("group_size")) {
    require_rank(x, 1, ir::kMaxRank, "the input");
    block = join({Sizes(x.rank() - 1, 1),
                  {op.has("group_size") ? min(op.index("group_size"), x.sizes.back()) : x.sizes.back()}});
  }
  return block;
}

Affine read_affine(Context& op) {
  return blockwise(op, op.input().sizes, block_sizes(op), first_given(op, {"scale", "scales"}),
                   first_given(op, {"zero_point", "zero_points"}));
}

ir::Range quantised_range(Context& op, DType dtype) {
  // The limits are applied in float32, so those of int32 are the nearest that it can hold.
  const std::int64_t half = dtype <= DType::Int16 ? std::int64_t{1} << (8 * size_of(dtype) - 1) : 0x7fffff80;
  const ir::Range full =
      dtype == DType::UInt8 ? ir::Range{0, 255} : ir::Range{-half, half - (dtype <= DType::Int16 ? 1 : 0)};
  const auto limit = [&](std::string_view name, std::int64_t usual) {
    return op.has(name) ? std::clamp(op.integer(name), full.low, full.high) : usual;
  };
  return {limit("quant_min", full.low), limit("quant_max", full.high)};
}

Value lower_quantise(Context& op) {
  const DType dtype = op.dtype(op.has("output_dtype") ? "output_dtype" : "dtype", DType::Int8);
  const bool rounds_last = op.is_named("token") || op.is_named("group");
  return quantise(op, op.input(), read_affine(op), dtype, quantised_range(op, dtype), rounds_last);
}

Value lower_dequantise(Context& op) {
  const DType dtype = op.dtype(op.has("output_dtype") ? "output_dtype" : "out_dtype", DType::Float32);
  return dequantise(op, op.input(), read_affine(op), dtype, quantised_range(op, op.input().dtype));
}

Value lower_quantised_add(Context& op) {
  const auto real = [&](const std::string& name) {
    const Tensor& x = op.tensor(name);
    return dequantise(op, x, per_tensor(op, x, name + "_scale", name + "_zero_point"), DType::Float32);
  };
  const bool delegate = op.has("alpha");
  const Tensor a = real(delegate ? "input_a" : "a");
  const Tensor b = real(delegate ? "input_b" : "b");
  const Tensor sum = op.map(broadcast(op, a.sizes, b.sizes), DType::Float32, [&](const Coords& at) {
    return element_of(op, a, at) + element_of(op, b, at) * (delegate ? op.real("alpha") : 1.0);
  });
  if (delegate)
    return quantise(op, sum, per_tensor(op, sum, "output_scale", "output_zero_point"), DType::Int8);
  return quantise(op, sum, per_tensor(op, sum, "out_scale", "out_zero_point"), op.input().dtype,
                  {op.integer("out_quant_min"), op.integer("out_quant_max")});
}

// Choosing parameters

struct Parameters {
  Expr scale;
  Expr zero_point;
};

/// A rule gets the least and greatest values of a block, both extended to take in zero.
using ParameterRule = FunctionRef<Parameters(const Expr& least, const Expr& greatest)>;

Values choose_parameters(Context& op, bool keep_dims, DType scale_dtype, DType zero_dtype,
                         ParameterRule rule) {
  const Tensor& x = op.input();
  require_floating(x);
  const Sizes block = block_sizes(op);
  const Sizes counts = block_counts(op, x.sizes, block);
  Sizes split, result_sizes;
  std::vector<bool> inside_block;
  for (int dim = 0; dim < x.rank(); ++dim) {
    split.insert(split.end(), {counts[dim], block[dim]});
    inside_block.insert(inside_block.end(), {false, true});
    if (keep_dims || !counts[dim].is(1) || block[dim].is(1)) result_sizes.push_back(counts[dim]);
  }
  const Tensor blocks = op.reshape(x, split);
  const auto result = [&](DType dtype, Expr Parameters::* part) {
    const auto of_block = [&](const Group& group) {
      return rule(minimum(group.fold(Reduction::Minimum), 0.0),
                  maximum(group.fold(Reduction::Maximum), 0.0)).*
             part;
    };
    return op.reshape(reduce_groups(op, blocks, inside_block, false, dtype, of_block), result_sizes);
  };
  return {result(scale_dtype, &Parameters::scale), result(zero_dtype, &Parameters::zero_point)};
}

Parameters asymmetric_parameters(const Expr& least, const Expr& greatest, double low, double high,
                                 double eps) {
  const Expr scale = maximum(divide(greatest - least, high - low), eps);
  return {scale, clamp(low - round_to_even(divide(least, scale)), low, high)};
}

Value lower_choose_affine(Context& op) {
  const std::string_view mapping = op.has("mapping_type")     ? op.text("mapping_type")
                                   : op.is_named("symmetric") ? "SYMMETRIC"
                                                              : "ASYMMETRIC";
  require(mapping == "ASYMMETRIC" || mapping == "SYMMETRIC" || mapping == "SYMMETRIC_NO_CLIPPING_ERR",
          "mapping type '{}' is unknown", mapping);
  const std::string_view target = op.has("target_dtype") ? "target_dtype" : "dtype";
  const ir::Range range = quantised_range(op, op.has(target)        ? std::get<DType>(op.value(target))
                                              : op.has("quant_max") ? DType::Int32
                                                                    : DType::Int8);
  const auto low = static_cast<double>(range.low);
  const auto high = static_cast<double>(range.high);
  const double eps = op.has("eps") ? op.real("eps") : op.input().dtype == DType::Float16 ? 0x1p-14 : 0x1p-126;
  const auto rule = [&](const Expr& least, const Expr& greatest) -> Parameters {
    if (mapping == "ASYMMETRIC") return asymmetric_parameters(least, greatest, low, high, eps);
    const Expr scale = mapping == "SYMMETRIC" ? divide(maximum(-least, greatest), (high - low) / 2)
                                              : maximum(divide(least, low), divide(greatest, high));
    return {maximum(scale, eps), Expr((range.high + range.low + 1) / 2)};
  };
  if (op.has("block_size")) {
    const DType zero_dtype =
        op.dtype("zero_point_dtype", mapping == "ASYMMETRIC" ? DType::Int32 : op.input().dtype, 1);
    return choose_parameters(op, op.flag("keepdim"), op.dtype("scale_dtype", op.input().dtype), zero_dtype,
                             rule);
  }
  if (op.is_named("row")) return choose_parameters(op, false, op.input().dtype, DType::Int8, rule);
  Values results = choose_parameters(op, false, DType::Float64, DType::Int64, rule);
  for (Value& result : results) result = flattened(op, std::get<Tensor>(result));
  return results;
}

Value lower_choose_per_token(Context& op) {
  if (!op.is_named("asymmetric")) {
    return choose_parameters(
        op, true, DType::Float32, DType::Float32, [](const Expr& least, const Expr& greatest) {
          return Parameters{divide(maximum(maximum(-least, greatest), 1e-5), 127.0), 0.0};
        });
  }
  return choose_parameters(
      op, true, DType::Float64, DType::Int64, [](const Expr& least, const Expr& greatest) {
        const Expr scale = maximum(divide(greatest - least, 255.0), 0x1p-23);
        const Expr from_least = divide(least, scale);
        const Expr from_greatest = divide(greatest, scale);
        const Expr zero_point = select((from_least - 128.0) + (from_greatest + 127.0) > 0.0,
                                       -128.0 - from_least, 127.0 - from_greatest);
        return Parameters{scale, round_to_even(clamp(zero_point, -128.0, 127.0))};
      });
}

constexpr Operator kQuantisation[] = {
    {"quantized_decomposed::quantize_per_tensor quantized_decomposed::quantize_per_tensor.tensor",
     "Tensor input, Operand scale, Operand zero_point, int quant_min, int quant_max, ScalarType dtype",
     lower_quantise},
    {"quantized_decomposed::dequantize_per_tensor quantized_decomposed::dequantize_per_tensor.tensor",
     "Tensor input, Operand scale, Operand zero_point, int quant_min, int quant_max, ScalarType dtype, "
     "ScalarType out_dtype=None",
     lower_dequantise},
    {"quantized_decomposed::quantize_per_channel",
     "Tensor input, Tensor scales, Tensor zero_points, int axis, int quant_min, int quant_max, ScalarType "
     "dtype",
     lower_quantise},
    {"quantized_decomposed::dequantize_per_channel",
     "Tensor input, Tensor scales, Tensor? zero_points, int axis, int quant_min, int quant_max, ScalarType "
     "dtype, "
     "ScalarType out_dtype=None",
     lower_dequantise},
    {"quantized_decomposed::quantize_per_token",
     "Tensor input, Tensor scales, Tensor zero_points, int quant_min, int quant_max, ScalarType dtype",
     lower_quantise},
    {"quantized_decomposed::dequantize_per_token",
     "Tensor input, Tensor scales, Tensor zero_points, int quant_min, int quant_max, ScalarType dtype, "
     "ScalarType output_dtype=None",
     lower_dequantise},
    {"quantized_decomposed::quantize_per_channel_group",
     "Tensor input, Tensor scales, Tensor zero_points, int quant_min, int quant_max, ScalarType dtype, int "
     "group_size",
     lower_quantise},
    {"quantized_decomposed::dequantize_per_channel_group",
     "Tensor input, Tensor scales, Tensor? zero_points, int quant_min, int quant_max, ScalarType dtype, int "
     "group_size, "
     "ScalarType output_dtype",
     lower_dequantise},
    {"torchao::quantize_affine",
     "Tensor input, int[] block_size, Tensor scale, Tensor? zero_point, ScalarType output_dtype, int? "
     "quant_min=None, "
     "int? quant_max=None",
     lower_quantise},
    {"torchao::dequantize_affine",
     "Tensor input, int[] block_size, Tensor scale, Tensor? zero_point, Any input_dtype, int? "
     "quant_min=None, "
     "int? quant_max=None, ScalarType output_dtype=None",
     lower_dequantise},
    {"torchao::choose_qparams_affine",
     "Tensor input, str mapping_type, int[] block_size, ScalarType target_dtype, int? quant_min=None, int? "
     "quant_max=None, "
     "float? eps=None, ScalarType scale_dtype=None, ScalarType zero_point_dtype=None, bool keepdim=False",
     lower_choose_affine},
    {"quantized_decomposed::choose_qparams.tensor quantized_decomposed::choose_qparams_symmetric.tensor",
     "Tensor input, int quant_min, int quant_max, float eps, ScalarType dtype", lower_choose_affine},
    {"etvk::choose_qparams_per_row", "Tensor input, int? quant_min, int? quant_max", lower_choose_affine},
    {"quantized_decomposed::choose_qparams_per_token "
     "quantized_decomposed::choose_qparams_per_token_asymmetric "
     "quantized_decomposed::_choose_qparams_per_token_asymmetric_impl",
     "Tensor input, ScalarType dtype", lower_choose_per_token},
    {"quantized_decomposed::add",
     "Tensor a, float a_scale, int a_zero_point, int a_quant_min, int a_quant_max, Tensor b, float b_scale, "
     "int b_zero_point, int b_quant_min, int b_quant_max, float out_scale, int out_zero_point, int "
     "out_quant_min, "
     "int out_quant_max",
     lower_quantised_add},
    {"et_vk::q8ta_add et_vk::add_q8ta_q8ta_q8to",
     "Tensor input_a, Tensor input_b, float input_a_scale, int input_a_zero_point, float input_b_scale, "
     "int input_b_zero_point, float output_scale, int output_zero_point, float alpha",
     lower_quantised_add},
};

}  // namespace

Operators quantisation_operators() { return kQuantisation; }

}  // namespace pumice::ops
