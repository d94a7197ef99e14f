#include "ops/slices.h"

#include <algorithm>
#include <numeric>

namespace pumice::ops {
namespace {

/// Guards decide the clamping, so that sizes stay simple polynomials.
Index slice_position(Context& op, const Index& given, const Index& size) {
  const Index position = saturated(given);
  if (op.holds(position < 0)) return op.holds(position + size >= 0) ? position + size : 0;
  return op.holds(position <= size) ? position : size;
}

}  // namespace

Slice read_slice(Context& op) {
  require_rank(op.input(), 1, ir::kMaxRank, "the input");
  Slice slice;
  slice.dim = op.dim("dim", op.input().rank());
  slice.step = op.specialise(saturated(op.index("step")));
  require(slice.step > 0, "the step must be positive, but is {}", slice.step);
  const Index& size = op.input().sizes[slice.dim];
  slice.start = op.has("start") ? slice_position(op, op.index("start"), size) : 0;
  const Index end = op.has("end") ? slice_position(op, op.index("end"), size) : size;
  slice.length = op.holds(end > slice.start) ? ceil_div(end - slice.start, slice.step) : 0;
  return slice;
}

Slice read_selection(Context& op) {
  require_rank(op.input(), 1, ir::kMaxRank, "the input");
  const int dim = op.dim("dim", op.input().rank());
  const Index& size = op.input().sizes[dim];
  const Index position = saturated(op.index("index"));
  if (op.holds(position < -size) || op.holds(position >= size)) {
    fail(ErrorKind::IndexOutOfRange, "index {} is out of range for dimension {} of size {}",
         op.hint(op.index("index")), dim, op.hint(size));
  }
  return {dim, op.holds(position < 0) ? position + size : position, 1};
}

Coords Diagonal::source(const Coords& at) const {
  const Index row = at.back() + std::max<std::int64_t>(-offset, 0);
  const Index column = at.back() + std::max<std::int64_t>(offset, 0);
  const Coords others = before_last(at, 1);
  return row_dim < column_dim ? inserted(inserted(others, row_dim, row), column_dim, column)
                              : inserted(inserted(others, column_dim, column), row_dim, row);
}

Diagonal read_diagonal(Context& op) {
  const Tensor& x = op.input();
  Diagonal diagonal{
      op.dim("dim1", x.rank()), op.dim("dim2", x.rank()), op.specialise(saturated(op.index("offset"))), {}};
  require(diagonal.row_dim != diagonal.column_dim, "dim1 and dim2 must differ");
  const Index length = min(x.sizes[diagonal.row_dim] - std::max<std::int64_t>(-diagonal.offset, 0),
                           x.sizes[diagonal.column_dim] - std::max<std::int64_t>(diagonal.offset, 0));
  const auto [first, second] = std::minmax(diagonal.row_dim, diagonal.column_dim);
  diagonal.sizes = join({removed(removed(x.sizes, second), first), {max(length, 0)}});
  return diagonal;
}

Index Strided::address(const Coords& at) const {
  return std::inner_product(at.begin(), at.end(), strides.begin(), offset);
}

Strided read_strided(Context& op) {
  const Strided strided{op.indices("size"), op.indices("stride"),
                        op.has("storage_offset") ? op.index("storage_offset") : 0};
  require(strided.sizes.size() == strided.strides.size(), "has {} sizes but {} strides", strided.sizes.size(),
          strided.strides.size());
  if (is_empty(op, strided.sizes)) return strided;
  Coords last;
  for (const Index& size : strided.sizes) last.push_back(size - 1);
  const Index count = ir::product(op.input().sizes);
  const bool forward = std::ranges::all_of(join({strided.strides, {strided.offset}}),
                                           [&](const Index& n) { return op.holds(n >= 0); });
  require(forward && op.holds(strided.address(last) < count),
          "sizes {} with strides {} reach outside the input's {} elements", op.describe(strided.sizes),
          op.describe(strided.strides), op.hint(count));
  return strided;
}

}  // namespace pumice::ops
