#include "ops/groups.h"

#include <algorithm>

#include "ops/math.h"

namespace pumice::ops {

Group::Group(Context& op, const Tensor& tensor, const std::vector<bool>& reduced, Coords at)
    : op_(op), tensor_(tensor), reduced_(reduced), at_(std::move(at)) {
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    if (reduced[dim]) extents_.push_back(tensor.sizes[dim]);
  }
}

Expr Group::element(const Coords& inner) const {
  Coords source = at_;
  auto next = inner.begin();
  for (int dim = 0; dim < tensor_.rank(); ++dim) {
    if (reduced_[dim]) source[dim] = *next++;
  }
  return tensor_(source);
}

Expr Group::fold(Reduction reduction) const {
  return fold(reduction, [](const Expr& value) { return value; });
}

Expr Group::fold(Reduction reduction, FunctionRef<Expr(const Expr&)> term) const {
  return op_.reduce(reduction, extents_, [&](const Coords& inner) { return term(element(inner)); });
}

Expr Group::mean() const { return divide(fold(Reduction::Sum), Expr(count())); }

Expr Group::variance(const Expr& mean, double correction) const {
  const Expr squares =
      fold(Reduction::Sum, [&](const Expr& value) { return (value - mean) * (value - mean); });
  return squares / maximum(cast(Expr(count()), mean.type()) - correction, 0.0);
}

Expr Group::log_sum_exp() const {
  const Expr largest = fold(Reduction::Maximum);
  const Expr shift = select(is_infinite(largest), 0.0, largest);
  return log(fold(Reduction::Sum, [&](const Expr& value) { return exp(value - shift); })) + shift;
}

Expr Group::find(const Expr& value) const {
  return op_.reduce(Reduction::Minimum, extents_, [&](const Coords& inner) {
    const Expr candidate = element(inner);
    return select((candidate == value) | is_nan(candidate), Expr(ir::flatten(inner, extents_)),
                  Expr(count() - 1));
  });
}

Tensor reduce_groups(Context& op, const Tensor& tensor, const std::vector<bool>& reduced, bool keep_dims,
                     DType dtype, FunctionRef<Expr(const Group&)> value) {
  Sizes sizes;
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    if (!reduced[dim] || keep_dims) sizes.push_back(reduced[dim] ? 1 : tensor.sizes[dim]);
  }
  return op.map(sizes, dtype, [&](Coords at) {
    for (int dim = 0; dim < tensor.rank(); ++dim) {
      if (reduced[dim] && !keep_dims) at = inserted(at, dim, 0);
    }
    return value(Group(op, tensor, reduced, at));
  });
}

std::vector<bool> dims_from(int first, int rank) {
  std::vector<bool> dims(rank);
  std::fill(dims.begin() + first, dims.end(), true);
  return dims;
}

}  // namespace pumice::ops
