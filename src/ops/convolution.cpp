#include "ops/groups.h"
#include "ops/layers.h"
#include "ops/math.h"
#include "ops/quantised.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

/// A batched convolution whose arguments have been checked.
struct ConvolutionProblem {
  const Convolution& geometry;
  const Operands& operands;
  Index batch;
  Index group_inputs;
  Index group_outputs;
  Sizes input;
  Sizes output;

  Sizes result_sizes() const { return join({{batch, group_outputs * geometry.groups}, output}); }
  /// One group needs no batch axis in the product.
  Sizes group_axis() const { return geometry.groups > 1 ? Sizes{geometry.groups} : Sizes(); }
  Coords group_of(const Index& channel) const {
    return geometry.groups > 1 ? Coords{channel / group_outputs} : Coords();
  }
  static Index channel_in(const Coords& group, const Index& width, const Index& member) {
    return group.empty() ? member : group[0] * width + member;
  }

  Expr read(const Index& image, const Index& channel, const Coords& position,
            const Expr& aligned = true) const {
    const Coords at = join({{image, channel}, position});
    return branch(aligned & within(position, input), operands.activation(at), operands.padding(at));
  }
};

/// With one input channel a group there is no product to speak of, only a small sum for each output.
Tensor depthwise_sums(Context& op, const ConvolutionProblem& problem) {
  const Window& window = problem.geometry.window;
  return op.map(problem.result_sizes(), problem.operands.sum_dtype(), [&](const Coords& at) {
    return op.reduce(Reduction::Sum, window.kernel, [&](const Coords& tap) {
      return problem.read(at[0], at[1] / problem.group_outputs, window.source(after(at, 2), tap)) *
             problem.operands.weight(join({{at[1], 0}, tap}));
    });
  });
}

Tensor direct_sums(Context& op, const ConvolutionProblem& problem) {
  const Window& window = problem.geometry.window;
  const Tensor sums = op.builder().product(
      {problem.group_axis(),
       join({{problem.batch}, problem.output}),
       {problem.group_outputs},
       join({window.kernel, {problem.group_inputs}})},
      problem.operands.sum_dtype(), problem.operands.operand_dtype(),
      [&](const Coords& group, const Coords& row, const Coords& depth) {
        return problem.read(row[0], problem.channel_in(group, problem.group_inputs, depth.back()),
                            window.source(after(row, 1), depth));
      },
      [&](const Coords& group, const Coords& column, const Coords& depth) {
        const Index channel = problem.channel_in(group, problem.group_outputs, column[0]);
        return problem.operands.weight(join({{channel, depth.back()}, before_last(depth, 1)}));
      });
  return op.map(problem.result_sizes(), sums.dtype, [&](const Coords& at) {
    return sums(join({problem.group_of(at[1]), {at[0]}, after(at, 2), {at[1] % problem.group_outputs}}));
  });
}

/// Of a transposed convolution's taps, only every stride-th reaches a given output. So the outputs are split
/// into cells of `stride` phases, each phase is a column of the product with its own taps, and no zeros are
/// multiplied. With dilation a cell is one output, and taps that fall between inputs read as padding.
Tensor transposed_sums(Context& op, const ConvolutionProblem& problem) {
  const Window& window = problem.geometry.window;
  const int rank = window.rank();
  Sizes phases, first_cell, cells, taps;
  for (int dim = 0; dim < rank; ++dim) {
    phases.emplace_back(window.dilation[dim] == 1 ? window.stride[dim] : 1);
    first_cell.push_back(window.padding[dim] / phases[dim]);
    cells.push_back((problem.output[dim] - 1 + window.padding[dim]) / phases[dim] + 1 - first_cell[dim]);
    taps.push_back(ceil_div(window.kernel[dim], phases[dim]));
  }
  const auto activation = [&](const Coords& group, const Coords& row, const Coords& depth) {
    Coords position;
    Expr aligned = true;
    for (int dim = 0; dim < rank; ++dim) {
      const Index spacing = window.stride[dim] / phases[dim];
      const Index start = row[dim + 1] + first_cell[dim] - depth[dim] * window.dilation[dim];
      position.push_back(start / spacing);
      aligned = aligned & (start % spacing == 0);
    }
    return problem.read(row[0], problem.channel_in(group, problem.group_inputs, depth.back()), position,
                        aligned);
  };
  const auto weight = [&](const Coords& group, const Coords& column, const Coords& depth) {
    Coords tap;
    for (int dim = 0; dim < rank; ++dim) tap.push_back(depth[dim] * phases[dim] + column[dim]);
    const Index channel = problem.channel_in(group, problem.group_inputs, depth.back());
    return branch(within(tap, window.kernel), problem.operands.weight(join({{channel, column.back()}, tap})),
                  0);
  };
  const Tensor sums = op.builder().product(
      {problem.group_axis(), join({{problem.batch}, cells}), join({phases, {problem.group_outputs}}),
       join({taps, {problem.group_inputs}})},
      problem.operands.sum_dtype(), problem.operands.operand_dtype(), activation, weight);
  return op.map(problem.result_sizes(), sums.dtype, [&](const Coords& at) {
    Coords cell, phase;
    for (int dim = 0; dim < rank; ++dim) {
      cell.push_back((at[dim + 2] + window.padding[dim]) / phases[dim] - first_cell[dim]);
      phase.push_back((at[dim + 2] + window.padding[dim]) % phases[dim]);
    }
    return sums(join({problem.group_of(at[1]), {at[0]}, cell, phase, {at[1] % problem.group_outputs}}));
  });
}

Sizes transposed_output_sizes(Context& op, const Convolution& geometry, const Sizes& input) {
  const Window& window = geometry.window;
  Sizes sizes;
  for (int dim = 0; dim < window.rank(); ++dim) {
    const Index padded =
        (input[dim] - 1) * window.stride[dim] + window.span(dim) + geometry.output_padding[dim];
    require_addressable(op, padded + window.stride[dim]);
    sizes.push_back(padded - 2 * window.padding[dim]);
    require(op.holds(sizes.back() > 0), "the padding leaves an output size of {}", op.hint(sizes.back()));
  }
  return sizes;
}

Value lower_convolution(Context& op) {
  const Tensor& weight = op.tensor("weight");
  require_rank(weight, 3, ir::kMaxRank, "the weight");
  const Convolution geometry = read_convolution(op, after(weight.sizes, 2));
  const Tensor result = convolution(op, op.input(), weight, op.optional_tensor("bias"), geometry);
  if (!op.has("output_min") && !op.has("output_max")) return result;
  const auto limit = [&](std::string_view name) { return op.has(name) ? Expr(op.real(name)) : Expr(); };
  return op.map(result.sizes, result.dtype, [&](const Coords& at) {
    return clamp(result(at), limit("output_min"), limit("output_max"));
  });
}

constexpr Operator kConvolution[] = {
    {"convolution et_vk::conv_with_clamp ::conv_with_clamp et_vk::conv2d_gemm",
     "Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, bool "
     "transposed, "
     "int[] output_padding, int groups, Scalar? output_min=None, Scalar? output_max=None",
     lower_convolution},
    {"conv1d conv2d conv3d et_vk::conv1d_dw et_vk::conv1d_pw",
     "Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[] padding=0, int[] dilation=1, int "
     "groups=1, "
     "Scalar? output_min=None, Scalar? output_max=None",
     lower_convolution},
    {"conv1d.padding conv2d.padding conv3d.padding",
     "Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, str padding='valid', int[] dilation=1, "
     "int groups=1",
     lower_convolution},
    {"conv_transpose1d conv_transpose2d.input conv_transpose3d.input",
     "Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[] padding=0, int[] "
     "output_padding=0, "
     "int groups=1, int[] dilation=1",
     lower_convolution},
};

}  // namespace

Convolution read_convolution(Context& op, const Sizes& kernel) {
  Convolution geometry{read_window(op, kernel),
                       op.per_dimension("groups", 1, 1)[0],
                       op.flag("transposed") || op.is_named("transpose"),
                       {}};
  if (geometry.transposed)
    geometry.output_padding = op.per_dimension("output_padding", geometry.window.rank(), 0);
  return geometry;
}

Tensor convolution(Context& op, const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                   const Convolution& geometry) {
  require_rank(x, weight.rank() - 1, weight.rank(), "the input");
  if (x.rank() < weight.rank()) {
    const Tensor batched = convolution(op, unsqueezed(op, x, 0), weight, bias, geometry);
    return op.reshape(batched, after(batched.sizes, 1));
  }
  const bool transposed = geometry.transposed;
  require(op.holds(weight.sizes[0] % geometry.groups == 0), "a weight of sizes {} does not form {} groups",
          op.describe(weight.sizes), geometry.groups);
  const Index first = weight.sizes[0] / geometry.groups;
  std::vector<bool> weight_depth = dims_from(0, weight.rank());
  weight_depth[transposed ? 1 : 0] = false;
  // Padding takes the zero point, so all of the input counts as depth: it must have only one.
  const Operands operands(op, x, dims_from(0, x.rank()), weight, weight_depth, !transposed);
  const Sizes input = after(x.sizes, 2);
  const ConvolutionProblem problem{
      geometry,
      operands,
      x.sizes[0],
      transposed ? first : weight.sizes[1],
      transposed ? weight.sizes[1] : first,
      input,
      transposed ? transposed_output_sizes(op, geometry, input) : geometry.window.output_sizes(op, input)};
  require_equal(op, x.sizes[1], problem.group_inputs * geometry.groups, "the number of input channels");
  if (bias) require_sizes(op, *bias, {problem.group_outputs * geometry.groups}, "the bias");

  const Tensor sums = transposed                                          ? transposed_sums(op, problem)
                      : problem.group_inputs.is(1) && geometry.groups > 1 ? depthwise_sums(op, problem)
                                                                          : direct_sums(op, problem);
  if (operands.is_plain() && !bias) return sums;
  return op.map(sums.sizes, operands.result_dtype(), [&](const Coords& at) {
    const Coords origin(x.rank());
    const Coords filter =
        transposed ? replaced(origin, 1, at[1] % problem.group_outputs) : replaced(origin, 0, at[1]);
    const Expr value = operands.finish(sums(at), origin, filter);
    return bias ? value + (*bias)({at[1]}) : value;
  });
}

Operators convolution_operators() { return kConvolution; }

}  // namespace pumice::ops
