// Reductions over some dimensions of a tensor.
#pragma once

#include "ops/tensors.h"

namespace pumice::ops {

/// The elements of a tensor that differ from one point only in the reduced dimensions.
class Group {
 public:
  Group(Context& op, const Tensor& tensor, const std::vector<bool>& reduced, Coords at);

  Index count() const { return ir::product(extents_); }
  Expr fold(Reduction reduction) const;
  Expr fold(Reduction reduction, FunctionRef<Expr(const Expr&)> term) const;
  Expr mean() const;
  /// The sum of squared distances from `mean`, divided by the count less `correction`.
  Expr variance(const Expr& mean, double correction = 0) const;
  Expr log_sum_exp() const;
  /// The row-major position within the group of the first element that equals `value` or is NaN.
  Expr find(const Expr& value) const;

 private:
  Expr element(const Coords& inner) const;

  Context& op_;
  const Tensor& tensor_;
  const std::vector<bool>& reduced_;
  Coords at_;
  Sizes extents_;
};

/// One value for each group.
Tensor reduce_groups(Context& op, const Tensor& tensor, const std::vector<bool>& reduced, bool keep_dims,
                     DType dtype, FunctionRef<Expr(const Group&)> value);

/// Marks the dimensions from `first` on.
std::vector<bool> dims_from(int first, int rank);

}  // namespace pumice::ops
