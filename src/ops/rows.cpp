#include "ops/rows.h"

#include <algorithm>
#include <bit>

#include "ir/expr_node.h"
#include "ops/math.h"

namespace pumice::ops {
namespace {

constexpr std::int64_t kLargeTensor = 1 << 17;
/// Rows up to this long are scanned by a map, which fuses with its neighbours.
constexpr std::int64_t kShortScan = 128;
constexpr std::int64_t kShortScanOfLargeTensor = 8;
/// One workgroup scans a row in turns. Long rows are cut into runs, sooner if they are too few to fill a
/// device.
constexpr std::int64_t kLongestScan = 1 << 18;
constexpr std::int64_t kLongestScanOfFewRows = 1 << 15;
constexpr std::int64_t kFewRows = 256;
constexpr std::int64_t kScannedRun = 1024;
/// Segmented rows are a scatter's lanes, which usually lie side by side. A workgroup then takes this many.
constexpr std::int64_t kLanesInGroup = 8;
/// Merging more runs at once takes fewer dispatches, and more loads for each element.
constexpr std::int64_t kMergedRuns = 8;
constexpr std::int64_t kMergedRunsOfHugeTensor = 4;
constexpr std::int64_t kHugeTensor = 1 << 20;

Coords in_row(const Coords& at, const Index& position) { return join({before_last(at, 1), {position}}); }

std::int64_t power_of_two_from(std::int64_t length) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length)));
}

/// Whether the element at `other` belongs to the segment of the one at `own`.
Expr same_segment(Context& op, const std::optional<Tensor>& segments, const Coords& own, const Index& other) {
  return segments ? element_of(op, *segments, own) == element_of(op, *segments, in_row(own, other))
                  : Expr(true);
}

Tensor scan_by_map(Context& op, const Tensor& rows, Reduction reduction,
                   const std::optional<Tensor>& segments) {
  return op.map(rows.sizes, rows.dtype, [&](const Coords& at) {
    return op.reduce(reduction, {rows.sizes.back()}, [&](const Coords& other) {
      const Expr element = rows(in_row(at, other[0]));
      const Expr identity = ir::identity_of(reduction, element.type());
      return branch(other[0] <= at.back(),
                    select(same_segment(op, segments, at, other[0]), element, identity), identity);
    });
  });
}

Tensor scan_runs(Context& op, const Tensor& rows, DType dtype, Reduction reduction,
                 const std::optional<Tensor>& segments, std::int64_t run) {
  return op.builder().scan(rows.sizes, dtype, reduction, run, rows, [&](const Coords& at) {
    return ~same_segment(op, segments, at, max(at.back() - 1, 0));
  });
}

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
  std::int64_t run = std::clamp(power_of_two_from(op.bound(length)), ir::kShortestSortedRun,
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
  const std::int64_t count = op.hint(ir::product(rows.sizes));
  if (op.bound(length) <= (count < kLargeTensor ? kShortScan : kShortScanOfLargeTensor))
    return scan_by_map(op, rows, reduction, segments);
  const std::int64_t together = segments ? kLanesInGroup : 1;
  const bool few_rows = op.hint(ir::product(before_last(rows.sizes, 1))) < kFewRows * together;
  if (op.holds(length <= (few_rows ? kLongestScanOfFewRows / together : kLongestScan)))
    return scan_runs(op, rows, rows.dtype, reduction, segments, power_of_two_from(op.bound(length)));

  const Tensor runs = scan_runs(op, rows, ir::register_type(rows.dtype), reduction, segments, kScannedRun);
  const auto ends_of_runs = [&](const Tensor& tensor) {
    return op.map(in_row(tensor.sizes, ceil_div(length, kScannedRun)), tensor.dtype, [&](const Coords& at) {
      return tensor(in_row(at, min((at.back() + 1) * kScannedRun, length) - 1));
    });
  };
  const Tensor carried = scan_rows(op, ends_of_runs(runs), reduction,
                                   segments ? std::optional(ends_of_runs(*segments)) : std::nullopt);
  return op.map(rows.sizes, rows.dtype, [&](const Coords& at) {
    const Index number = at.back() / kScannedRun;
    const Expr identity = ir::identity_of(reduction, runs(at).type());
    const Expr earlier = select(same_segment(op, segments, at, number * kScannedRun - 1),
                                carried(in_row(at, number - 1)), identity);
    return ir::combine(reduction, branch(number > 0, earlier, identity), runs(at));
  });
}

Tensor running_count(Context& op, const Tensor& mask) {
  return scan_rows(op, convert(op, convert(op, flattened(op, mask), DType::Bool), DType::Int32),
                   Reduction::Sum);
}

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
