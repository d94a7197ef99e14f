#include <cmath>

#include "ops/groups.h"
#include "ops/math.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

/// No dimension named means all of them.
std::vector<bool> reduced_dims(Context& op) {
  const std::vector<std::int64_t> dims = op.integers("dim");
  return dims.empty() ? dims_from(0, op.input().rank()) : dim_set(dims, op.input().rank());
}

Tensor reduced(Context& op, const Tensor& x, DType dtype, FunctionRef<Expr(const Group&)> value) {
  return reduce_groups(op, x, reduced_dims(op), op.flag("keepdim"), dtype, value);
}

Value lower_sum(Context& op) {
  const Tensor x = convert(op, op.input(), accumulation_dtype(op));
  return reduced(op, x, x.dtype, [&](const Group& group) {
    if (op.name() != "nansum") return group.fold(op.name() == "prod" ? Reduction::Product : Reduction::Sum);
    return group.fold(Reduction::Sum, [](const Expr& value) { return select(is_nan(value), 0, value); });
  });
}

Value lower_mean(Context& op) {
  const Tensor x = convert(op, op.input(), accumulation_dtype(op));
  require(is_floating(x.dtype), "needs a floating-point dtype, but got {}", name_of(op.input().dtype));
  return reduced(op, x, x.dtype, [](const Group& group) { return group.mean(); });
}

Tensor extreme(Context& op, Reduction reduction, bool as_position) {
  const Tensor& x = op.input();
  const std::vector<bool> dims = reduced_dims(op);
  for (int dim = 0; dim < x.rank(); ++dim) {
    require(!dims[dim] || op.holds(x.sizes[dim] > 0), "dimension {} is empty, so it has no extreme", dim);
  }
  return reduced(op, x, as_position ? DType::Int64 : x.dtype, [&](const Group& group) {
    return as_position ? group.find(group.fold(reduction)) : group.fold(reduction);
  });
}

Reduction named_extreme(Context& op) { return op.is_named("max") ? Reduction::Maximum : Reduction::Minimum; }

Value lower_extreme(Context& op) { return extreme(op, named_extreme(op), op.is_named("arg")); }

Value lower_extreme_with_position(Context& op) {
  return Values{extreme(op, named_extreme(op), false), extreme(op, named_extreme(op), true)};
}

Value lower_both_extremes(Context& op) {
  return Values{extreme(op, Reduction::Minimum, false), extreme(op, Reduction::Maximum, false)};
}

Value lower_any(Context& op) {
  const Tensor x = convert(op, op.input(), DType::Bool);
  // Unlike in other reductions, an empty list means no dimension.
  const std::vector<bool> dims =
      op.has("dim") ? dim_set(op.integers("dim"), x.rank()) : dims_from(0, x.rank());
  const Reduction reduction = op.name() == "any" ? Reduction::Maximum : Reduction::Minimum;
  return reduce_groups(op, x, dims, op.flag("keepdim"),
                       op.input().dtype == DType::UInt8 ? DType::UInt8 : DType::Bool,
                       [&](const Group& group) { return group.fold(reduction); });
}

Value lower_count_nonzero(Context& op) {
  return reduced(op, convert(op, op.input(), DType::Bool), DType::Int64,
                 [](const Group& group) { return group.fold(Reduction::Sum); });
}

Value lower_variance(Context& op) {
  const Tensor& x = op.input();
  require_floating(x);
  const double correction = op.has("unbiased")     ? op.real("unbiased")
                            : op.has("correction") ? op.real("correction")
                                                   : 1;
  const Tensor spread = reduced(op, x, x.dtype, [&](const Group& group) {
    const Expr variance = group.variance(group.mean(), correction);
    return op.is_named("std") ? sqrt(variance) : variance;
  });
  if (!op.is_named("mean")) return spread;
  return Values{spread, reduced(op, x, x.dtype, [](const Group& group) { return group.mean(); })};
}

Value lower_log_sum_exp(Context& op) {
  const Tensor x = convert(op, op.input(), to_floating(op.input().dtype));
  return reduced(op, x, x.dtype, [](const Group& group) { return group.log_sum_exp(); });
}

Expr vector_norm(const Group& group, double order) {
  if (std::isinf(order)) {
    const auto magnitude = [](const Expr& value) { return absolute(value); };
    return maximum(group.fold(order > 0 ? Reduction::Maximum : Reduction::Minimum, magnitude), 0.0);
  }
  if (order == 0) return group.fold(Reduction::Sum, [](const Expr& value) { return value != 0.0; });
  const Expr sum = group.fold(Reduction::Sum, [&](const Expr& value) {
    return power(order == 2 ? value : absolute(value), like(value, order));
  });
  return power(sum, like(sum, 1 / order));
}

Value lower_vector_norm(Context& op) {
  require_floating(op.input());
  const Tensor x = convert(op, op.input(), accumulation_dtype(op));
  require_floating(x);
  return reduced(op, x, x.dtype, [&](const Group& group) { return vector_norm(group, op.real("ord")); });
}

Tensor distances(Context& op, const Tensor& left, const Tensor& right) {
  require_rank(left, 2, ir::kMaxRank, "each input");
  require_rank(right, 2, ir::kMaxRank, "each input");
  require_floating(left);
  require(op.real("p") >= 0, "p must not be negative");
  const Tensor rows = unsqueezed(op, left, left.rank() - 1);
  const Tensor columns = unsqueezed(op, right, right.rank() - 2);
  require_equal(op, right.sizes.back(), left.sizes.back(), "the last size of the second input");
  const Sizes sizes = broadcast(op, rows.sizes, columns.sizes);
  const Tensor differences = op.map(sizes, left.dtype, [&](const Coords& at) {
    return element_of(op, rows, at) - element_of(op, columns, at);
  });
  return reduce_groups(op, differences, dims_from(differences.rank() - 1, differences.rank()), false,
                       left.dtype, [&](const Group& group) { return vector_norm(group, op.real("p")); });
}

Value lower_cdist(Context& op) { return distances(op, op.tensor("x1"), op.tensor("x2")); }

Value lower_pdist(Context& op) {
  require_rank(op.input(), 2, 2, "the input");
  const Tensor all = distances(op, op.input(), op.input());
  const Index& count = all.sizes[0];
  const Tensor pairs = filled(op, {count * (count - 1) / 2}, all.dtype, 0);
  return op.builder().scatter(pairs, all.sizes, 0, [&](const Coords& at, const Tensor&) {
    const Index earlier_rows = at[0] * count - at[0] * (at[0] + 1) / 2;
    return ir::Write{{earlier_rows + at[1] - at[0] - 1}, all(at), at[0] < at[1]};
  });
}

constexpr Operator kReductions[] = {
    {"sum prod", "Tensor self, ScalarType dtype=None", lower_sum},
    {"sum.dim_IntList prod.dim_int nansum",
     "Tensor self, int[]? dim=None, bool keepdim=False, ScalarType dtype=None", lower_sum},
    {"mean", "Tensor self, ScalarType dtype=None", lower_mean},
    {"mean.dim", "Tensor self, int[]? dim, bool keepdim=False, ScalarType dtype=None", lower_mean},
    {"max min", "Tensor self", lower_extreme},
    {"amax amin argmax argmin", "Tensor self, int[]? dim=None, bool keepdim=False", lower_extreme},
    {"max.dim min.dim", "Tensor self, int dim, bool keepdim=False", lower_extreme_with_position},
    {"aminmax", "Tensor self, int? dim=None, bool keepdim=False", lower_both_extremes},
    {"any any.dim any.dims all all.dim all.dims", "Tensor self, int[]? dim=None, bool keepdim=False",
     lower_any},
    {"count_nonzero count_nonzero.dim_IntList", "Tensor self, int[]? dim=None", lower_count_nonzero},
    {"var std var_mean std_mean", "Tensor self, bool unbiased=True", lower_variance},
    {"var.correction std.correction var_mean.correction std_mean.correction",
     "Tensor self, int[]? dim=None, Scalar? correction=None, bool keepdim=False", lower_variance},
    {"var.dim std.dim var_mean.dim std_mean.dim",
     "Tensor self, int[]? dim, bool unbiased=True, bool keepdim=False", lower_variance},
    {"logsumexp", "Tensor self, int[] dim, bool keepdim=False", lower_log_sum_exp},
    {"linalg_vector_norm",
     "Tensor self, Scalar ord=2, int[]? dim=None, bool keepdim=False, ScalarType dtype=None",
     lower_vector_norm},
    {"_cdist_forward cdist", "Tensor x1, Tensor x2, float p=2.0, int? compute_mode=None", lower_cdist},
    {"_pdist_forward pdist", "Tensor self, float p=2.0", lower_pdist},
};

}  // namespace

Operators reduction_operators() { return kReductions; }

}  // namespace pumice::ops
