#include "ops/groups.h"
#include "ops/layers.h"
#include "ops/math.h"
#include "ops/quantised.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

/// x times one matrix, whose dimension `depth_dim` is summed over. All other dimensions of x are rows.
Tensor times_matrix(Context& op, const Tensor& x, const Tensor& matrix, int depth_dim) {
  require_rank(x, 1, ir::kMaxRank, "the input");
  require_equal(op, x.sizes.back(), matrix.sizes[depth_dim], "the last size of the input");
  const Operands operands(op, x, dims_from(x.rank() - 1, x.rank()), matrix,
                          dim_set({depth_dim}, matrix.rank()));
  const Tensor sums = op.builder().product(
      {{}, before_last(x.sizes, 1), removed(matrix.sizes, depth_dim), {matrix.sizes[depth_dim]}},
      operands.sum_dtype(), operands.operand_dtype(),
      [&](const Coords&, const Coords& row, const Coords& depth) {
        return operands.activation(join({row, depth}));
      },
      [&](const Coords&, const Coords& column, const Coords& depth) {
        return operands.weight(inserted(column, depth_dim, depth[0]));
      });
  if (operands.is_plain()) return sums;
  return op.map(sums.sizes, operands.result_dtype(), [&](const Coords& at) {
    return operands.finish(sums(at), join({head(at, x.rank() - 1), {0}}),
                           inserted(after(at, x.rank() - 1), depth_dim, 0));
  });
}

Tensor with_bias(Context& op, const Tensor& product, const std::optional<Tensor>& bias) {
  if (!bias) return product;
  require_broadcastable(op, bias->sizes, product.sizes, "the bias");
  return op.map(product.sizes, product.dtype,
                [&](const Coords& at) { return product(at) + element_of(op, *bias, at); });
}

Tensor matmul(Context& op, const Tensor& left, const Tensor& right) {
  require_rank(left, 1, ir::kMaxRank, "the first operand");
  require_rank(right, 1, ir::kMaxRank, "the second operand");
  if (right.rank() <= 2) return times_matrix(op, left, right, 0);
  const Index& depth = right.sizes[right.rank() - 2];
  require_equal(op, left.sizes.back(), depth, "the last size of the first operand");
  const int matrix_rank = std::min(left.rank(), 2);
  const Sizes batch = broadcast(op, before_last(left.sizes, matrix_rank), before_last(right.sizes, 2));
  const DType dtype = promote_types(left.dtype, right.dtype);
  return op.builder().product(
      {batch, before_last(tail(left.sizes, matrix_rank), 1), {right.sizes.back()}, {depth}}, dtype,
      product_dtype(dtype),
      [&](const Coords& at, const Coords& row, const Coords& k) {
        return element_of(op, left, join({at, row, k}));
      },
      [&](const Coords& at, const Coords& column, const Coords& k) {
        return element_of(op, right, join({at, k, column}));
      });
}

/// The product of the last two tensor arguments, which must have the ranks that the operator's name implies.
Tensor named_product(Context& op, int first) {
  const auto& left = std::get<Tensor>(op.values()[first]);
  const auto& right = std::get<Tensor>(op.values()[first + 1]);
  if (op.name() == "matmul") return matmul(op, left, right);
  const int left_rank = op.is_named("bmm") ? 3 : op.is_named("dot") ? 1 : 2;
  const int right_rank = op.is_named("mv") ? 1 : left_rank;
  require_rank(left, left_rank, left_rank, "the first operand");
  require_rank(right, right_rank, right_rank, "the second operand");
  if (left_rank == 3) require_equal(op, right.sizes[0], left.sizes[0], "the second operand's batch size");
  return matmul(op, left, right);
}

Value lower_product(Context& op) { return named_product(op, 0); }

Value lower_add_product(Context& op) {
  const Tensor product = named_product(op, 1);
  require_broadcastable(op, op.input().sizes, product.sizes, "the addend");
  return op.map(product.sizes, product.dtype, [&](const Coords& at) {
    const auto factor = [&](std::string_view name) {
      return computed_as(element_of(op, op.value(name)), product.dtype);
    };
    const Expr scaled = product(at) * factor("alpha");
    // With a beta of zero not even NaN comes through.
    return literal(factor("beta")) == 0 ? scaled : scaled + element_of(op, op.input(), at) * factor("beta");
  });
}

Value lower_linear(Context& op) {
  return linear(op, op.input(), op.tensor("weight"), op.optional_tensor("bias"));
}

/// A uint8 operand is shifted into the range of int8, and the shift is made up for afterwards.
Value lower_integer_product(Context& op) {
  const Tensor& left = op.input();
  const Tensor& right = op.tensor("mat2");
  require((left.dtype == DType::Int8 || left.dtype == DType::UInt8) && right.dtype == DType::Int8,
          "needs an int8 or uint8 operand and an int8 one");
  require_rank(left, 2, 2, "the first operand");
  require_rank(right, 2, 2, "the second operand");
  require_equal(op, left.sizes[1], right.sizes[0], "the last size of the first operand");
  const int shift = left.dtype == DType::UInt8 ? 128 : 0;
  const Tensor sums = op.builder().product(
      {{}, {left.sizes[0]}, {right.sizes[1]}, {right.sizes[0]}}, DType::Int32, DType::Int8,
      [&](const Coords&, const Coords& row, const Coords& k) { return left(join({row, k})) - shift; },
      [&](const Coords&, const Coords& column, const Coords& k) { return right(join({k, column})); });
  if (shift == 0) return sums;
  const Tensor totals = reduce_groups(op, right, {true, false}, false, DType::Int32,
                                      [](const Group& column) { return column.fold(Reduction::Sum); });
  return op.map(sums.sizes, DType::Int32,
                [&](const Coords& at) { return sums(at) + totals({at[1]}) * shift; });
}

Value lower_einsum(Context& op) {
  return einsum(op, std::string(op.text("equation")), op.tensors("tensors"), op.integers("path"));
}

Value lower_bilinear(Context& op) {
  const Tensor product =
      einsum(op, "...i,oij,...j->...o", {op.input(), op.tensor("weight"), op.tensor("input2")});
  return with_bias(op, product, op.optional_tensor("bias"));
}

Value lower_outer(Context& op) {
  const Tensor& left = op.input();
  const Tensor& right = op.tensor("vec2");
  require_rank(left, 1, 1, "the first operand");
  require_rank(right, 1, 1, "the second operand");
  return op.map({left.sizes[0], right.sizes[0]}, promote_types(left.dtype, right.dtype),
                [&](const Coords& at) { return left({at[0]}) * right({at[1]}); });
}

constexpr Operator kMatrix[] = {
    {"mm bmm", "Tensor self, Tensor mat2", lower_product},
    {"matmul vdot", "Tensor self, Tensor other", lower_product},
    {"mv", "Tensor self, Tensor vec", lower_product},
    {"dot", "Tensor self, Tensor tensor", lower_product},
    {"addmm", "Tensor self, Tensor mat1, Tensor mat2, Scalar beta=1, Scalar alpha=1", lower_add_product},
    {"addmv", "Tensor self, Tensor mat, Tensor vec, Scalar beta=1, Scalar alpha=1", lower_add_product},
    {"baddbmm", "Tensor self, Tensor batch1, Tensor batch2, Scalar beta=1, Scalar alpha=1",
     lower_add_product},
    {"linear", "Tensor input, Tensor weight, Tensor? bias=None", lower_linear},
    {"bilinear", "Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None", lower_bilinear},
    {"einsum", "str equation, Tensor[] tensors, int[]? path=None", lower_einsum},
    {"_int_mm", "Tensor self, Tensor mat2", lower_integer_product},
    {"outer", "Tensor self, Tensor vec2", lower_outer},
};

}  // namespace

Tensor linear(Context& op, const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias) {
  require_rank(weight, 1, 2, "the weight");
  return with_bias(op, times_matrix(op, x, weight, weight.rank() - 1), bias);
}

Operators matrix_operators() { return kMatrix; }

}  // namespace pumice::ops
