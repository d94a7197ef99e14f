#include "ops/rows.h"

#include <algorithm>
#include <bit>

#include "ir/expr_node.h"
#include "ops/math.h"

namespace pumice::ops {
namespace {

/// A scan reads this many elements for each result, and recurses on the totals of such blocks.
constexpr int kScanBlock = 32;
/// Rows up to this long are scanned in one step.
constexpr int kShortScan = 128;
/// The first pass of a sort compares all pairs within runs of this length. Later ones merge this many runs.
constexpr int kFirstRun = 512;
constexpr int kMergedRuns = 16;

Coords in_row(const Coords& at, const Index& position) { return join({before_last(at, 1), {position}}); }

/// The reduction of those of `count` elements from `first` that lie at or before `last`.
Expr fold_up_to(Context& op, const Tensor& rows, const Coords& at, Reduction reduction, const Index& first,
                const Index& count, const Index& last) {
  return op.reduce(reduction, {count}, [&](const Coords& offset) {
    const Expr element = rows(in_row(at, first + offset[0]));
    return branch(first + offset[0] <= last, element, ir::identity_of(reduction, element.type()));
  });
}

/// Merges sorted runs of `run` elements, `ways` at a time. An element's place is the number that precede it.
Tensor merge_runs(Context& op, const Tensor& rows, const Tensor& order, std::int64_t run, const Index& ways,
                  bool descending) {
  const Index& length = rows.sizes.back();
  const Tensor keys =
      op.map(rows.sizes, rows.dtype, [&](const Coords& at) { return take_from_row(rows, order, at); });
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

Tensor scan_rows(Context& op, const Tensor& rows, Reduction reduction) {
  const Index& length = rows.sizes.back();
  if (op.bound(length) <= kShortScan) {
    return op.map(rows.sizes, rows.dtype, [&](const Coords& at) {
      return fold_up_to(op, rows, at, reduction, 0, length, at.back());
    });
  }
  const Tensor totals = op.map(
      in_row(rows.sizes, ceil_div(length, kScanBlock)), ir::register_type(rows.dtype), [&](const Coords& at) {
        return fold_up_to(op, rows, at, reduction, at.back() * kScanBlock, kScanBlock, length - 1);
      });
  const Tensor carried = scan_rows(op, totals, reduction);
  return op.map(rows.sizes, rows.dtype, [&](const Coords& at) {
    const Index block = at.back() / kScanBlock;
    const Expr own = fold_up_to(op, rows, at, reduction, block * kScanBlock, kScanBlock, at.back());
    const Expr earlier =
        branch(block > 0, carried(in_row(at, block - 1)), ir::identity_of(reduction, own.type()));
    return ir::combine(reduction, earlier, own);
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
  for (std::int64_t run = 1; op.holds(length > run);) {
    const int most_ways = run == 1 ? kFirstRun : kMergedRuns;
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
