#include "ops/rows.h"

#include <algorithm>
#include <bit>

#include "ir/expr_node.h"
#include "ops/math.h"

namespace pumice::ops {
namespace {

/// How much one step takes on. A small tensor gets few dispatches, and a large one little work for each
/// element.
struct RowPlan {
  /// Rows up to this long are scanned in one step.
  int short_scan;
  /// A longer scan reads this many elements for each result, and recurses on the totals of such blocks.
  int scan_block;
  /// The first pass of a sort compares all pairs within runs of this length.
  int first_run;
  /// Each later pass merges this many runs.
  int merged_runs;
};

RowPlan plan_for(Context& op, const Tensor& rows) {
  constexpr std::int64_t kLargeTensor = 1 << 17;
  return op.hint(ir::product(rows.sizes)) < kLargeTensor ? RowPlan{128, 32, 512, 16} : RowPlan{8, 8, 32, 8};
}

Coords in_row(const Coords& at, const Index& position) { return join({before_last(at, 1), {position}}); }

/// Whether the element at `other` belongs to the segment of the one at `own`.
Expr same_segment(Context& op, const std::optional<Tensor>& segments, const Coords& own, const Index& other) {
  return segments ? element_of(op, *segments, own) == element_of(op, *segments, in_row(own, other))
                  : Expr(true);
}

/// The reduction of those of `count` elements from `first` that lie at or before `at`, in its segment.
Expr fold_up_to(Context& op, const Tensor& rows, const std::optional<Tensor>& segments, const Coords& at,
                Reduction reduction, const Index& first, const Index& count) {
  return op.reduce(reduction, {count}, [&](const Coords& offset) {
    const Index position = first + offset[0];
    const Expr element = rows(in_row(at, position));
    const Expr identity = ir::identity_of(reduction, element.type());
    return branch(position <= at.back(), select(same_segment(op, segments, at, position), element, identity),
                  identity);
  });
}

/// Makes floats into integers in the same order, which are much cheaper to compare than floats with NaN.
Expr sorting_key(const Expr& value) {
  if (value.type() != DType::Float32) return value;
  const Expr bits = ir::call("floatBitsToInt", DType::Int32, {value});
  return select(is_nan(value), INT32_MAX, select(bits < 0, -(bits & INT32_MAX), bits));
}

/// Merges sorted runs of `run` elements, `ways` at a time. An element's place is the number that precede it.
Tensor merge_runs(Context& op, const Tensor& rows, const Tensor& order, std::int64_t run, const Index& ways,
                  bool descending) {
  const Index& length = rows.sizes.back();
  const DType key_dtype = ir::register_type(rows.dtype) == DType::Float32 ? DType::Int32 : rows.dtype;
  const Tensor keys = op.map(rows.sizes, key_dtype,
                             [&](const Coords& at) { return sorting_key(take_from_row(rows, order, at)); });
  const Tensor places = op.map(rows.sizes, DType::Int32, [&](const Coords& at) {
    const Index first = op.holds(ways * run >= length) ? 0 : at.back() / (ways * run) * (ways * run);
    return Expr(first) + op.reduce(Reduction::Sum, {ways}, [&](const Coords& way) {
      return count_passing(op, run, [&](const Index& offset) {
        // Among equal keys the earlier position is also the earlier element of the input.
        const Index position = first + way[0] * run + offset;
        const Expr other = keys(in_row(at, min(position, length - 1)));
        const Expr before = descending ? sorts_before(keys(at), other) : sorts_before(other, keys(at));
        const Expr later = descending ? sorts_before(other, keys(at)) : sorts_before(keys(at), other);
        return Expr(position < length) & (before | (~later & (position < at.back())));
      });
    });
  });
  return op.builder().scatter(
      filled(op, rows.sizes, DType::Int32, 0), rows.sizes, 0, [&](const Coords& at, const Tensor&) {
        return ir::Write{in_row(at, ir::checked_index(places(at), length)), order(at)};
      });
}

}  // namespace

Tensor rows_along_dim(Context& op, const Tensor& tensor) {
  const Tensor ranked = at_least_1d(op, tensor);
  return move_dim(op, ranked, op.dim("dim", ranked.rank()), ranked.rank() - 1);
}

Tensor rows_back_along_dim(Context& op, const Tensor& rows) {
  if (op.input().rank() == 0 && rows.sizes[0].is(1)) return op.reshape(rows, {});
  return move_dim(op, rows, rows.rank() - 1, op.dim("dim", rows.rank()));
}

Tensor scan_rows(Context& op, const Tensor& rows, Reduction reduction,
                 const std::optional<Tensor>& segments) {
  const Index& length = rows.sizes.back();
  const RowPlan plan = plan_for(op, rows);
  if (op.bound(length) <= plan.short_scan) {
    return op.map(rows.sizes, rows.dtype,
                  [&](const Coords& at) { return fold_up_to(op, rows, segments, at, reduction, 0, length); });
  }
  const Index block = plan.scan_block;
  const auto for_each_block = [&](const Tensor& tensor, DType dtype,
                                  FunctionRef<Expr(const Coords&, const Index&)> value) {
    return op.map(in_row(tensor.sizes, ceil_div(length, block)), dtype, [&](const Coords& at) {
      return value(in_row(at, min(at.back() * block + block, length) - 1), at.back() * block);
    });
  };
  const Tensor totals =
      for_each_block(rows, ir::register_type(rows.dtype), [&](const Coords& last, const Index& first) {
        return fold_up_to(op, rows, segments, last, reduction, first, block);
      });
  std::optional<Tensor> last_segments;
  if (segments) {
    last_segments = for_each_block(*segments, segments->dtype,
                                   [&](const Coords& last, const Index&) { return (*segments)(last); });
  }
  const Tensor carried = scan_rows(op, totals, reduction, last_segments);
  return op.map(rows.sizes, rows.dtype, [&](const Coords& at) {
    const Index number = at.back() / block;
    const Expr own = fold_up_to(op, rows, segments, at, reduction, number * block, block);
    const Expr identity = ir::identity_of(reduction, own.type());
    const Expr earlier =
        select(same_segment(op, segments, at, number * block - 1), carried(in_row(at, number - 1)), identity);
    return ir::combine(reduction, branch(number > 0, earlier, identity), own);
  });
}

Tensor running_count(Context& op, const Tensor& mask) {
  return scan_rows(op, convert(op, convert(op, flattened(op, mask), DType::Bool), DType::Int32),
                   Reduction::Sum);
}

Tensor sorting_order(Context& op, const Tensor& rows, bool descending) {
  const Index& length = rows.sizes.back();
  Tensor order = op.map(rows.sizes, DType::Int32, [](const Coords& at) { return Expr(at.back()); });
  if (is_empty(op, rows.sizes)) return order;
  if (op.holds(length > 1 << 30))
    fail(ErrorKind::Unsupported, "a row of {} elements is too long to sort", op.hint(length));
  const RowPlan plan = plan_for(op, rows);
  for (std::int64_t run = 1; op.holds(length > run);) {
    const int most_ways = run == 1 ? plan.first_run : plan.merged_runs;
    order = merge_runs(op, rows, order, run,
                       op.holds(length > run * most_ways) ? most_ways : ceil_div(length, run), descending);
    run *= most_ways;
  }
  return order;
}

Expr sorts_before(const Expr& left, const Expr& right) {
  return (left < right) | (is_nan(right) & ~is_nan(left));
}

Expr count_passing(Context& op, const Index& length, FunctionRef<Expr(const Index&)> passes) {
  if (op.holds(length == 0)) return 0;
  if (length.is(1)) return cast(passes(0), DType::Int32);
  Expr count = 0;
  for (auto step = static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(op.bound(length)))); step > 0;
       step /= 2) {
    const Expr candidate = minimum(count + step, Expr(length));
    count = select(passes(ir::checked_index(candidate - 1, length)), candidate, count);
  }
  return count;
}

Expr take_from_row(const Tensor& rows, const Tensor& positions, const Coords& at) {
  return rows(in_row(at, ir::checked_index(positions(at), rows.sizes.back())));
}

}  // namespace pumice::ops
