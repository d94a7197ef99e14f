#include "ops/rows.h"

#include <bit>

namespace pumice::ops {

Coords in_row(const Coords& at, const Index& position) { return join({before_last(at, 1), {position}}); }

Tensor rows_along_dim(Context& op, const Tensor& tensor) {
  const Tensor ranked = at_least_1d(op, tensor);
  return move_dim(op, ranked, op.dim("dim", ranked.rank()), ranked.rank() - 1);
}

Tensor rows_back_along_dim(Context& op, const Tensor& rows) {
  if (op.input().rank() == 0 && rows.sizes[0].is(1)) return op.reshape(rows, {});
  return move_dim(op, rows, rows.rank() - 1, op.dim("dim", rows.rank()));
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
