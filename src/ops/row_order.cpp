#include "ops/row_order.h"

#include <algorithm>

#include "base/powers.h"
#include "ir/expr_node.h"
#include "ops/math.h"
#include "ops/rows.h"

namespace pumice::ops {
namespace {

/// Merging more runs at once takes fewer dispatches, and more loads for each element.
constexpr std::int64_t kMergedRuns = 8;
constexpr std::int64_t kMergedRunsOfHugeTensor = 4;
constexpr std::int64_t kHugeTensor = 1 << 20;

/// Integers in the order of the values, which are much cheaper to compare than floats with NaN.
Tensor sorting_keys(Context& op, const Tensor& rows, bool descending) {
  const DType type = size_of(rows.dtype) == 8 ? DType::Int64 : DType::Int32;
  const auto key_of = [&](const Expr& value) {
    if (!is_floating(value.type())) return cast(value, type);
    const Expr largest = ir::identity_of(Reduction::Minimum, type);
    const Expr bits = ir::call(type == DType::Int32 ? "floatBitsToInt" : "double_bits", type, {value});
    return select(is_nan(value), largest, select(bits < 0, -(bits & largest), bits));
  };
  return op.map(rows.sizes, type,
                [&](const Coords& at) { return descending ? ~key_of(rows(at)) : key_of(rows(at)); });
}

/// Merges sorted runs of `run` elements, `ways` at a time. An element's place is the number that precede it.
ir::Sorted merge_runs(Context& op, const ir::Sorted& sorted, std::int64_t run, const Index& ways) {
  const Tensor& keys = sorted.keys;
  const Index& length = keys.sizes.back();
  const Tensor places = op.map(keys.sizes, DType::Int32, [&](const Coords& at) {
    const Index first = op.holds(ways * run >= length) ? 0 : at.back() / (ways * run) * (ways * run);
    const Index own_way = (at.back() - first) / run;
    return Expr(first + at.back() % run) + op.reduce(Reduction::Sum, {ways - 1}, [&](const Coords& other) {
      const Index start = first + (own_way + 1 + other[0]) % ways * run;
      return count_passing(op, run, [&](const Index& offset) {
        const Expr key = keys(in_row(at, min(start + offset, length - 1)));
        // Among equal keys the earlier run has the earlier element of the input.
        return Expr(start + offset < length) & select(start < at.back(), key <= keys(at), key < keys(at));
      });
    });
  });
  const auto placed = [&](const Tensor& tensor) {
    return op.builder().scatter(
        filled(op, tensor.sizes, tensor.dtype, 0), tensor.sizes, 0, [&](const Coords& at, const Tensor&) {
          return ir::Write{in_row(at, ir::checked_index(places(at), length)), tensor(at)};
        });
  };
  return {placed(sorted.positions), placed(keys)};
}

/// The positions of each row's keys in ascending order, or at least of the first `wanted`.
Tensor order_of_keys(Context& op, const Tensor& keys, std::optional<std::int64_t> wanted) {
  const Index& length = keys.sizes.back();
  std::int64_t run = std::clamp<std::int64_t>(ceil_power_of_two(op.bound(length)), ir::kShortestSortedRun,
                                              ir::longest_sorted_run(keys.dtype));
  ir::Sorted sorted = op.builder().sort(keys, run);
  if (wanted && *wanted <= run / 4 && op.holds(length > run)) {
    // Only the first few of each run can be among the first of all.
    const Index candidates = length / run * *wanted + min(length % run, *wanted);
    const auto firsts_of = [&](const Tensor& tensor) {
      return op.map(in_row(keys.sizes, candidates), tensor.dtype, [&](const Coords& at) {
        return tensor(in_row(at, at.back() / *wanted * run + at.back() % *wanted));
      });
    };
    const Tensor positions = firsts_of(sorted.positions);
    const Tensor order = order_of_keys(op, firsts_of(sorted.keys), wanted);
    return op.map(order.sizes, DType::Int32,
                  [&](const Coords& at) { return take_from_row(positions, order, at); });
  }
  const std::int64_t ways =
      op.hint(ir::product(keys.sizes)) < kHugeTensor ? kMergedRuns : kMergedRunsOfHugeTensor;
  for (; op.holds(length > run); run *= ways)
    sorted = merge_runs(op, sorted, run, op.holds(length > run * ways) ? ways : ceil_div(length, run));
  return sorted.positions;
}

}  // namespace

Tensor sorting_order(Context& op, const Tensor& rows, bool descending, const std::optional<Index>& count) {
  const Index& length = rows.sizes.back();
  if (is_empty(op, rows.sizes) || length.is(1) || (count && op.holds(*count == 0)))
    return filled(op, in_row(rows.sizes, count.value_or(length)), DType::Int32, 0);
  if (op.holds(length > 1 << 30))
    fail(ErrorKind::Unsupported, "a row of {} elements is too long to sort", op.hint(length));
  const Tensor keys = sorting_keys(op, rows, descending);
  return count ? narrow(op, order_of_keys(op, keys, op.bound(*count)), rows.rank() - 1, 0, *count)
               : order_of_keys(op, keys, std::nullopt);
}

}  // namespace pumice::ops
