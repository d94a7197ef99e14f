// Tensors that stand for (integer - zero point) * scale, and the products that make use of that.
#pragma once

#include <functional>

#include "ops/tensors.h"

namespace pumice::ops {

using StoredElement = std::function<Expr(const Coords&)>;

/// How integers map to reals. Both parts are given at the coordinates of the elements.
struct Affine {
  StoredElement scale;
  StoredElement zero_point;
  /// The dimensions along which either changes.
  std::vector<bool> varies;

  static Affine per_tensor(int rank, const Expr& scale, const Expr& zero_point);
};

/// From two arguments that are numbers.
Affine per_tensor(Context& op, const Tensor& x, std::string_view scale, std::string_view zero_point);
/// One scale and zero point (None for zero) for each block, in row-major order. A number serves all blocks.
Affine blockwise(Context& op, const Sizes& sizes, const Sizes& block, const Value& scales,
                 const Value& zero_points);
Sizes block_counts(Context& op, const Sizes& sizes, const Sizes& block);

struct Quantised {
  Sizes sizes;
  StoredElement integer;
  Affine affine;
  bool fits_int8 = true;

  /// The integer less its zero point.
  Expr centred(const Coords& at) const;
  Expr value(const Coords& at) const;
  Quantised permuted(const std::vector<int>& order) const;
};

/// The reals, with a note of their source that lets a product read the integers in their place.
Tensor dequantise(Context& op, const Quantised& source, DType dtype);
/// The same for integers that lie in [low, high]. Constants of 4 bits are packed in pairs.
Tensor dequantise(Context& op, const Tensor& integers, const Affine& affine, DType dtype,
                  ir::Range range = {-128, 127});
/// Ties go to even, which the definitions apply either before or after they add the zero point.
Tensor quantise(Context& op, const Tensor& x, const Affine& affine, DType dtype,
                ir::Range range = {-128, 127}, bool rounds_last = false);

const Quantised* quantised_source(Context& op, const Tensor& tensor);
void note_source(Context& op, const Tensor& tensor, Quantised source);

/// Field `position` of `bits` bits in a row of bytes, whose coordinates are `row` and one more.
Expr packed_field(const Tensor& bytes, const Coords& row, const Index& position, int bits, bool high_first);

/// The operands of a product of an activation and a weight, in the cheapest form that gives the same sums.
class Operands {
 public:
  /// The sums run over the dimensions marked in `x_depth` and `weight_depth`. `whole_depth` says that each
  /// sum takes in all of those of the weight, as an integer product needs in order to remove the zero point.
  Operands(Context& op, const Tensor& x, const std::vector<bool>& x_depth, const Tensor& weight,
           const std::vector<bool>& weight_depth, bool whole_depth = true);

  DType operand_dtype() const;
  DType sum_dtype() const;
  DType result_dtype() const { return dtype_; }
  Expr activation(const Coords& at) const;
  /// What `activation` would give for a zero.
  Expr padding(const Coords& at) const;
  Expr weight(const Coords& at) const;
  /// The result from a sum of products. The coordinates are those of any one of its terms.
  Expr finish(const Expr& sum, const Coords& x_at, const Coords& weight_at) const;
  /// Whether `finish` gives back the sum.
  bool is_plain() const { return !scale_weight_after_; }

 private:
  Context& op_;
  Tensor x_;
  Tensor weight_;
  DType dtype_;
  const Quantised* weight_source_;
  /// Set only for an integer product.
  const Quantised* x_source_ = nullptr;
  bool scale_weight_after_ = false;
  Tensor weight_sums_;
};

}  // namespace pumice::ops
