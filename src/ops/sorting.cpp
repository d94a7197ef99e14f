#include "ops/groups.h"
#include "ops/math.h"
#include "ops/row_order.h"
#include "ops/rows.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

/// The values and int64 positions that `order` picks from each row, with the rows put back along dim.
Values picked(Context& op, const Tensor& rows, const Tensor& order) {
  const Tensor values =
      op.map(order.sizes, rows.dtype, [&](const Coords& at) { return take_from_row(rows, order, at); });
  return {rows_back_along_dim(op, values), rows_back_along_dim(op, convert(op, order, DType::Int64))};
}

Value lower_sort(Context& op) {
  const Tensor rows = rows_along_dim(op, op.input());
  const Values sorted = picked(op, rows, sorting_order(op, rows, op.flag("descending")));
  return op.name() == "argsort" ? sorted[1] : sorted;
}

Value lower_top_k(Context& op) {
  const Tensor rows = rows_along_dim(op, op.input());
  const Index k = op.index("k");
  require(op.holds(k >= 0) && op.holds(k <= rows.sizes.back()), "k is {}, but the dimension has size {}",
          op.hint(k), op.hint(rows.sizes.back()));
  if (!k.is(1) || !op.flag("largest"))
    return picked(op, rows, sorting_order(op, rows, op.flag("largest"), k));
  return picked(op, rows,
                reduce_groups(op, rows, dims_from(rows.rank() - 1, rows.rank()), true, DType::Int32,
                              [](const Group& row) { return row.find(row.fold(Reduction::Maximum)); }));
}

/// One element of each sorted row, as `rank_in` chooses. The dimension stays only if keepdim asks.
Values order_statistic(Context& op, const Tensor& rows, FunctionRef<Expr(const Group&)> rank_in) {
  require(op.holds(rows.sizes.back() > 0), "the dimension is empty");
  const Tensor order = sorting_order(op, rows, false);
  const Tensor ranks =
      reduce_groups(op, rows, dims_from(rows.rank() - 1, rows.rank()), true, DType::Int32, rank_in);
  const Tensor positions =
      op.map(ranks.sizes, DType::Int64, [&](const Coords& at) { return take_from_row(order, ranks, at); });
  const Tensor values =
      op.map(ranks.sizes, rows.dtype, [&](const Coords& at) { return take_from_row(rows, positions, at); });
  const auto shaped = [&](const Tensor& column) {
    return op.flag("keepdim") ? rows_back_along_dim(op, column)
                              : op.reshape(column, before_last(column.sizes, 1));
  };
  return {shaped(values), shaped(positions)};
}

Value lower_kth_value(Context& op) {
  const Tensor rows = rows_along_dim(op, op.input());
  const Index k = op.index("k");
  require(op.holds(k >= 1) && op.holds(k <= rows.sizes.back()), "k is {}, but the dimension has size {}",
          op.hint(k), op.hint(rows.sizes.back()));
  return order_statistic(op, rows, [&](const Group&) { return Expr(k - 1); });
}

Value lower_median(Context& op) {
  if (!op.has("dim") && is_empty(op, op.input().sizes)) {
    const DType dtype = op.input().dtype;
    return filled(op, {}, dtype, is_floating(dtype) ? Expr(kNotANumber) : lowest(ir::register_type(dtype)));
  }
  const Tensor rows = op.has("dim") ? rows_along_dim(op, op.input()) : flattened(op, op.input());
  const Values median = order_statistic(op, rows, [&](const Group& row) {
    const Expr numbers = row.fold(Reduction::Sum, [](const Expr& value) { return ~is_nan(value); });
    const Expr middle = maximum(numbers - 1, 0) >> 1;
    return op.name() == "nanmedian" ? middle : select(numbers < Expr(row.count()), numbers, middle);
  });
  return op.has("dim") ? median : median[0];
}

Value lower_search_sorted(Context& op) {
  Tensor sequence = op.tensor(op.has("boundaries") ? "boundaries" : "sorted_sequence");
  const Value& needles = op.value("self");
  const Sizes sizes = sizes_of(needles);
  require_rank(sequence, 1, ir::kMaxRank, "the sorted sequence");
  require(sequence.rank() == 1 ||
              (!sizes.empty() && same_sizes(op, before_last(sequence.sizes, 1), before_last(sizes, 1))),
          "the sorted sequence and the values differ before their last dimension");
  const std::string_view side = op.text("side");
  require(side.empty() || side == "left" || side == "right", "side '{}' is unknown", side);
  if (const std::optional<Tensor> sorter = op.optional_tensor("sorter")) {
    require_sizes(op, *sorter, sequence.sizes, "the sorter");
    require_integer(*sorter, "the sorter");
    sequence = op.map(sequence.sizes, sequence.dtype,
                      [&](const Coords& at) { return take_from_row(sequence, *sorter, at); });
  }
  const bool right = op.flag("right") || side == "right";
  return op.map(sizes, op.flag("out_int32") ? DType::Int32 : DType::Int64, [&](const Coords& at) {
    const Expr needle = element_of(op, needles, at);
    return count_passing(op, sequence.sizes.back(), [&](const Index& position) {
      const Expr element = sequence(join({head(at, sequence.rank() - 1), {position}}));
      return is_nan(element) | is_nan(needle) | (right ? element <= needle : element < needle);
    });
  });
}

constexpr Operator kSorting[] = {
    {"sort argsort", "Tensor self, int dim=-1, bool descending=False", lower_sort},
    {"sort.stable argsort.stable", "Tensor self, bool? stable, int dim=-1, bool descending=False",
     lower_sort},
    {"topk", "Tensor self, int k, int dim=-1, bool largest=True, bool sorted=True", lower_top_k},
    {"kthvalue", "Tensor self, int k, int dim=-1, bool keepdim=False", lower_kth_value},
    {"median nanmedian", "Tensor self", lower_median},
    {"median.dim nanmedian.dim", "Tensor self, int dim, bool keepdim=False", lower_median},
    {"searchsorted.Tensor searchsorted.Scalar",
     "Tensor sorted_sequence, Operand self, bool out_int32=False, bool right=False, str? side=None, Tensor? "
     "sorter=None",
     lower_search_sorted},
    {"bucketize.Tensor bucketize.Scalar",
     "Operand self, Tensor boundaries, bool out_int32=False, bool right=False", lower_search_sorted},
};

}  // namespace

Operators sorting_operators() { return kSorting; }

}  // namespace pumice::ops
