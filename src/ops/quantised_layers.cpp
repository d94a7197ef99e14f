// Operators that hold a quantised layer in one call. Each is written as its definition is, dequantise, float
// layer, quantise; the layer then reads the integers. Sums of weights are computed at load, not taken from
// the file.
#include "ops/layers.h"
#include "ops/math.h"
#include "ops/quantised.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

/// The first `count` elements of an argument that the exporter may have padded.
std::optional<Tensor> unpadded(Context& op, std::string_view name, const Index& count) {
  if (!op.has(name)) return std::nullopt;
  const Tensor vector = flattened(op, op.tensor(name));
  require(op.holds(vector.sizes[0] >= count), "{} has {} elements for {} channels", name,
          op.hint(vector.sizes[0]), op.hint(count));
  return narrow(op, vector, 0, 0, count);
}

void require_row_length(Context& op, const Tensor& weights, const Index& length) {
  require(op.holds(weights.sizes.back() >= length), "the weights' rows have {} elements, but need {}",
          op.hint(weights.sizes.back()), op.hint(length));
}

void require_bytes(const Tensor& weights, int rank) {
  require_rank(weights, rank, rank, "the weights");
  require(weights.dtype == DType::Int8 || weights.dtype == DType::UInt8,
          "the weights must be int8 or uint8, but are {}", name_of(weights.dtype));
}

/// The input as reals. Where the operator has an input scale, a float input is first rounded to it.
Tensor real_input(Context& op) {
  const Tensor& x = op.input();
  if (!op.has("input_scale")) return x;
  const Affine affine = per_tensor(op, x, "input_scale", "input_zero_point");
  if (!is_floating(x.dtype)) return dequantise(op, x, affine, DType::Float32);
  return dequantise(op, quantise(op, x, affine, DType::Int8), affine, x.dtype);
}

/// Applies the activation, and the output scale where the operator has one.
Tensor finished_output(Context& op, Tensor y) {
  const std::string_view activation = op.is_named("relu") ? "relu" : op.text("activation");
  require(activation.empty() || activation == "none" || activation == "relu", "activation '{}' is unknown",
          activation);
  if (activation == "relu")
    y = op.map(y.sizes, y.dtype, [&](const Coords& at) { return maximum(y(at), 0.0); });
  if (!op.has("output_zero_point")) return y;
  const double scale = op.has("output_scale") ? op.real("output_scale") : 1 / op.real("output_inv_scale");
  return quantise(op, y, Affine::per_tensor(y.rank(), scale, Expr(op.index("output_zero_point"))),
                  DType::Int8);
}

/// Weights with one scale for each position of their first dimension.
Tensor with_channel_scales(Context& op, const Sizes& sizes, const StoredElement& integer, DType dtype) {
  const Tensor scales = *unpadded(op, op.has("scales") ? "scales" : "weight_scales", sizes[0]);
  return dequantise(op, {sizes, integer, blockwise(op, sizes, replaced(sizes, 0, 1), scales, {})}, dtype);
}

Value lower_activation_only(Context& op) {
  return finished_output(op, op.has("upscale_factor") ? pixel_shuffle(op, real_input(op)) : real_input(op));
}

Value lower_int8_linear(Context& op) {
  const Tensor x = real_input(op);
  const Tensor& weights = op.tensor(op.has("mat2") ? "mat2" : "weights");
  require_rank(x, 1, ir::kMaxRank, "the input");
  require_bytes(weights, 2);
  require_row_length(op, weights, x.sizes.back());
  const Tensor weight = with_channel_scales(op, {weights.sizes[0], x.sizes.back()}, weights, x.dtype);
  return finished_output(op, linear(op, x, weight, unpadded(op, "bias", weights.sizes[0])));
}

/// Four-bit values are stored plus 8.
StoredElement nibbles_of(const Tensor& bytes, bool high_first) {
  return [bytes, high_first](const Coords& at) {
    return packed_field(bytes, {at[0]}, at[1], 4, high_first) - 8;
  };
}

Value lower_int4_linear(Context& op) {
  const Tensor& x = op.input();
  const Tensor& weights = op.tensor(op.has("weight") ? "weight" : "weights");
  require_rank(x, 1, ir::kMaxRank, "the input");
  require_bytes(weights, 2);
  const Sizes sizes = {weights.sizes[0], x.sizes.back()};
  require_row_length(op, weights, ceil_div(sizes[1], 2));
  if (!op.has("group_size"))
    return linear(op, x, with_channel_scales(op, sizes, nibbles_of(weights, true), x.dtype), {});

  const Index group = op.per_dimension("group_size", 1, 1)[0];
  const Tensor& scales = op.tensor("weight_scales");
  require_rank(scales, 2, 2, "the scales");
  require(op.holds(scales.sizes[0] * group >= sizes[1]) && op.holds(scales.sizes[1] >= sizes[0]),
          "scales of sizes {} do not cover weights of sizes {}", op.describe(scales.sizes),
          op.describe(sizes));
  const Affine affine{
      [scales, group](const Coords& at) { return cast(scales({at[1] / group, at[0]}), DType::Float32); },
      [](const Coords&) { return Expr(0); },
      {true, op.holds(group < sizes[1])}};
  return linear(op, x, dequantise(op, {sizes, nibbles_of(weights, false), affine}, x.dtype),
                unpadded(op, "bias", sizes[0]));
}

/// The exporter stores filters as (output, height * width * input), and depthwise ones as (height, width,
/// output).
Value lower_int8_convolution(Context& op) {
  const Tensor x = real_input(op);
  const Tensor& weights = op.tensor("weights");
  require_rank(x, 3, 4, "the input");
  const Sizes kernel = to_sizes(op.per_dimension("kernel_size", 2, 1));
  const Convolution geometry = read_convolution(op, kernel);
  const bool depthwise = weights.rank() == 3;
  require_bytes(weights, depthwise ? 3 : 2);
  const Index outputs = depthwise ? min(weights.sizes[2], geometry.groups) : weights.sizes[0];
  const Index inputs = depthwise ? 1 : x.sizes[x.rank() - 3] / geometry.groups;
  const Sizes filter = join({kernel, {inputs}});
  if (depthwise) require_sizes(op, weights, join({kernel, {weights.sizes[2]}}), "the weights");
  if (!depthwise) require_row_length(op, weights, ir::product(filter));
  const StoredElement integer = [=](const Coords& at) {
    return depthwise ? weights({at[2], at[3], at[0]})
                     : weights({at[0], ir::flatten({at[2], at[3], at[1]}, filter)});
  };
  Tensor weight = with_channel_scales(op, join({{outputs, inputs}, kernel}), integer, x.dtype);
  if (geometry.transposed) {
    require(op.holds(outputs % geometry.groups == 0), "the output channels do not form {} groups",
            geometry.groups);
    const Index width = outputs / geometry.groups;
    const Quantised source = *quantised_source(op, weight);
    const auto swap_channels = [&](const StoredElement& element) -> StoredElement {
      return [=](const Coords& at) {
        return element({at[0] / inputs * width + at[1], at[0] % inputs, at[2], at[3]});
      };
    };
    const Affine affine{swap_channels(source.affine.scale),
                        source.affine.zero_point,
                        {geometry.groups > 1, true, false, false}};
    weight = dequantise(
        op, {join({{inputs * geometry.groups, width}, kernel}), swap_channels(integer), affine}, x.dtype);
  }
  return finished_output(op, convolution(op, x, weight, unpadded(op, "bias", outputs), geometry));
}

/// A matrix of 8, 4 or 2 bits with one scale, and perhaps a zero point, for each group of a row.
Tensor grouped_matrix(Context& op, const Tensor& bytes, int bits, bool high_first, DType dtype) {
  require_bytes(bytes, 2);
  const Tensor& scales = op.tensor("weight_scales");
  require_rank(scales, 1, 2, "the scales");
  const Sizes sizes = {bytes.sizes[0], bytes.sizes[1] * (8 / bits)};
  const Index groups = scales.rank() == 2 ? max(scales.sizes[1], 1) : 1;
  const Affine affine = blockwise(op, sizes, {1, sizes[1] / groups}, scales, op.value("weight_zero_points"));
  if (bits == 8) return dequantise(op, bytes, affine, dtype);
  const auto integer = [=](const Coords& at) {
    return packed_field(bytes, {at[0]}, at[1], bits, high_first) - (1 << (bits - 1));
  };
  return dequantise(op, {sizes, integer, affine}, dtype);
}

Value lower_quantised_embedding(Context& op) {
  const int bits = op.is_named("byte") ? 8 : op.is_named("2bit") ? 2 : 4;
  const DType dtype =
      op.dtype("dtype", op.has("group_size") ? DType::Float32 : op.tensor("weight_scales").dtype);
  const Tensor table = grouped_matrix(op, op.input(), bits, bits == 4 && !op.flag("is_linear_weight"), dtype);
  return embedding(op, table, op.tensor("indices"));
}

Value lower_mixed_product(Context& op) {
  const Tensor& x = op.input();
  Tensor weight = grouped_matrix(op, op.tensor("weight"), 8, false, x.dtype);
  if (op.name() == "mixed_mm")
    weight = dequantise(op, quantised_source(op, weight)->permuted({1, 0}), x.dtype);
  return convert(op, linear(op, x, weight, {}), op.has("dtype") ? op.dtype("dtype", x.dtype) : x.dtype);
}

constexpr Operator kQuantisedLayers[] = {
    {"_weight_int8pack_mm", "Tensor self, Tensor mat2, Tensor scales", lower_int8_linear},
    {"et_vk::linear_q8csw", "Tensor x, Tensor weights, Tensor weight_scales, Tensor? bias=None",
     lower_int8_linear},
    {"et_vk::linear_q8ta_q8csw",
     "Tensor x, float input_scale, int input_zero_point, Tensor weights, Any weight_sums, Tensor "
     "weight_scales, "
     "Tensor? bias=None",
     lower_int8_linear},
    {"et_vk::q8ta_linear et_vk::q8ta_linear_gemv",
     "Tensor x, float input_scale, int input_zero_point, Tensor weights, Any weight_sums, Tensor "
     "weight_scales, "
     "float output_scale, int output_zero_point, Tensor? bias=None, str activation='none'",
     lower_int8_linear},
    {"et_vk::linear_qcs4w", "Tensor self, Tensor weight, Tensor scales", lower_int4_linear},
    {"et_vk::linear_q4gsw et_vk::q4gsw_linear",
     "Tensor self, Tensor weights, Tensor weight_scales, int group_size, Tensor? bias=None",
     lower_int4_linear},
    // Its definition multiplies by the input as it is, with no rounding to 8 bits.
    {"et_vk::linear_dq8ca_q4gsw",
     "Tensor input, Any input_scales, Any input_zp, Tensor weights, Any weight_sums, Tensor weight_scales, "
     "int group_size, Tensor? bias=None",
     lower_int4_linear},
    {"quantized_decomposed::mixed_mm quantized_decomposed::mixed_linear",
     "Tensor input, Tensor weight, Tensor weight_scales, Tensor? weight_zero_points, ScalarType dtype=None",
     lower_mixed_product},
    {"et_vk::q8ta_conv2d et_vk::q8ta_conv2d_pw et_vk::q8ta_conv2d_dw et_vk::q8ta_conv2d_general "
     "et_vk::q8ta_conv2d_im2col "
     "et_vk::conv2d_q8ta_q8csw_q8to et_vk::conv2d_q8ta_q8csw_q8to_dw",
     "Tensor x, float input_scale, int input_zero_point, Tensor weights, Any weight_sums, Tensor "
     "weight_scales, "
     "float output_scale, int output_zero_point, Tensor? bias, int[] kernel_size, int[] stride, int[] "
     "padding, "
     "int[] dilation, int groups, str activation='none'",
     lower_int8_convolution},
    {"et_vk::q8ta_conv2d_transposed",
     "Tensor x, float input_scale, int input_zero_point, Tensor weights, Any weight_sums, Tensor "
     "weight_scales, "
     "float output_scale, int output_zero_point, Tensor? bias, int[] kernel_size, int[] stride, int[] "
     "padding, "
     "int[] output_padding, int[] dilation, int groups, str activation",
     lower_int8_convolution},
    {"et_vk::conv2d_q8ta_q8csw",
     "Tensor x, float input_scale, int input_zero_point, Tensor weights, Any weight_sums, Tensor "
     "weight_scales, "
     "Tensor? bias, int[] kernel_size, int[] stride, int[] padding, int[] dilation, int groups",
     lower_int8_convolution},
    {"et_vk::conv2d_q8csw",
     "Tensor x, Tensor weights, Tensor weight_scales, Tensor? bias, int[] kernel_size, int[] stride, int[] "
     "padding, "
     "int[] dilation, int groups",
     lower_int8_convolution},
    {"et_vk::q8ta_relu",
     "Tensor input, float input_scale, int input_zero_point, float output_scale, int output_zero_point",
     lower_activation_only},
    {"et_vk::q8ta_pixel_shuffle",
     "Tensor input, float input_scale, int input_zero_point, float output_inv_scale, int output_zero_point, "
     "int upscale_factor",
     lower_activation_only},
    {"et_vk::embedding_q4gsw",
     "Tensor weight, Tensor weight_scales, int group_size, Tensor indices, bool is_linear_weight=False",
     lower_quantised_embedding},
    {"quantized_decomposed::embedding_byte quantized_decomposed::embedding_byte.dtype "
     "quantized_decomposed::embedding_4bit "
     "quantized_decomposed::embedding_4bit.dtype quantized_decomposed::embedding_2bit "
     "quantized_decomposed::embedding_2bit.dtype",
     "Tensor weight, Tensor weight_scales, Tensor? weight_zero_points, int weight_quant_min, int "
     "weight_quant_max, "
     "Tensor indices, ScalarType dtype=None",
     lower_quantised_embedding},
};

}  // namespace

Operators quantised_layer_operators() { return kQuantisedLayers; }

}  // namespace pumice::ops
