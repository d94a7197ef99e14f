// Running reductions, and the operators that use one to place their results.
#include "ops/math.h"
#include "ops/row_scans.h"
#include "ops/rows.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

Value lower_cumulative(Context& op) {
  const Tensor rows = rows_along_dim(op, convert(op, op.input(), accumulation_dtype(op)));
  return rows_back_along_dim(
      op, scan_rows(op, rows, op.name() == "cumsum" ? Reduction::Sum : Reduction::Product));
}

Value lower_running_extreme(Context& op) {
  const Tensor rows = rows_along_dim(op, op.input());
  const Tensor extremes =
      scan_rows(op, rows, op.name() == "cummax" ? Reduction::Maximum : Reduction::Minimum);
  const Tensor records = op.map(rows.sizes, DType::Int64, [&](const Coords& at) {
    return select((rows(at) == extremes(at)) | is_nan(rows(at)), Expr(at.back()), 0);
  });
  return Values{rows_back_along_dim(op, extremes),
                rows_back_along_dim(op, scan_rows(op, records, Reduction::Maximum))};
}

Value lower_nonzero_static(Context& op) {
  const Tensor& x = op.input();
  const Index count = op.index("size");
  const Tensor totals = running_count(op, x);
  return op.map({count, x.rank()}, DType::Int64, [&](const Coords& at) {
    const Expr position =
        count_passing(op, totals.sizes[0], [&](const Index& i) { return totals({i}) <= Expr(at[0]); });
    const Expr fill(op.index("fill_value"));
    if (op.holds(totals.sizes[0] == 0)) return fill;
    const Index found = ir::checked_index(minimum(position, Expr(totals.sizes[0] - 1)), totals.sizes[0]);
    const Coords place = ir::unflatten(found, x.sizes);
    Expr coordinate(place[0]);
    for (int dim = 1; dim < x.rank(); ++dim) coordinate = select(at[1] == dim, Expr(place[dim]), coordinate);
    return select(position < Expr(totals.sizes[0]), coordinate, fill);
  });
}

Value lower_masked_scatter(Context& op) {
  const Sizes sizes = broadcast(op, op.input().sizes, op.tensor("mask").sizes);
  const Tensor mask = expanded(op, op.tensor("mask"), sizes);
  const Tensor source = flattened(op, op.tensor("source"));
  const Tensor totals = running_count(op, mask);
  return op.map(sizes, op.input().dtype, [&](const Coords& at) {
    const Index position = ir::checked_index(totals({ir::flatten(at, sizes)}) - 1, source.sizes[0]);
    return branch(mask(at), source({position}), element_of(op, op.input(), at));
  });
}

Value lower_repeat_by_counts(Context& op) {
  if (!op.has("output_size"))
    fail(ErrorKind::Unsupported, "the result's size depends on the data; pass output_size");
  require_integer(op.tensor("repeats"), "repeats");
  require_rank(op.tensor("repeats"), 0, 1, "repeats");
  Tensor x = op.has("dim") ? at_least_1d(op, op.input()) : flattened(op, op.input());
  if (!op.has("self")) x = op.map(x.sizes, x.dtype, [](const Coords& at) { return Expr(at[0]); });
  const int dim = op.has("dim") ? op.dim("dim", x.rank()) : 0;
  const Index& size = x.sizes[dim];
  require_broadcastable(op, op.tensor("repeats").sizes, {size}, "repeats");
  require_indexable(op, size, {op.index("output_size")});
  const Tensor ends = scan_rows(op, expanded(op, op.tensor("repeats"), {size}), Reduction::Sum);
  const Tensor sources = op.map({op.index("output_size")}, DType::Int32, [&](const Coords& at) {
    return count_passing(op, size, [&](const Index& i) { return ends({i}) <= Expr(at[0]); });
  });
  return op.map(replaced(x.sizes, dim, sources.sizes[0]), x.dtype, [&](const Coords& at) {
    return x(replaced(at, dim, ir::checked_index(sources({at[dim]}), size)));
  });
}

constexpr Operator kScans[] = {
    {"cumsum cumprod", "Tensor self, int dim, ScalarType dtype=None", lower_cumulative},
    {"cummax cummin", "Tensor self, int dim", lower_running_extreme},
    {"nonzero_static", "Tensor self, int size, int fill_value=-1", lower_nonzero_static},
    {"masked_scatter", "Tensor self, Tensor mask, Tensor source", lower_masked_scatter},
    {"repeat_interleave.Tensor", "Tensor repeats, int? output_size=None", lower_repeat_by_counts},
    {"repeat_interleave.self_Tensor", "Tensor self, Tensor repeats, int? dim=None, int? output_size=None",
     lower_repeat_by_counts},
};

}  // namespace

Operators scan_operators() { return kScans; }

}  // namespace pumice::ops
