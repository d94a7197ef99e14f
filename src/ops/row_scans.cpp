#include "ops/row_scans.h"

#include "base/powers.h"
#include "ir/expr_node.h"
#include "ops/math.h"
#include "ops/rows.h"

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

}  // namespace

Tensor scan_rows(Context& op, const Tensor& rows, Reduction reduction,
                 const std::optional<Tensor>& segments) {
  const Index& length = rows.sizes.back();
  const std::int64_t count = op.hint(ir::product(rows.sizes));
  if (op.bound(length) <= (count < kLargeTensor ? kShortScan : kShortScanOfLargeTensor))
    return scan_by_map(op, rows, reduction, segments);
  const std::int64_t together = segments ? kLanesInGroup : 1;
  const bool few_rows = op.hint(ir::product(before_last(rows.sizes, 1))) < kFewRows * together;
  if (op.holds(length <= (few_rows ? kLongestScanOfFewRows / together : kLongestScan)))
    return scan_runs(op, rows, rows.dtype, reduction, segments, ceil_power_of_two(op.bound(length)));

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

}  // namespace pumice::ops
