// Operators that only change how elements are addressed.
#include <algorithm>
#include <numeric>

#include "ops/quantised.h"
#include "ops/slices.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

/// A list with more tensors than this comes from a damaged file.
constexpr std::int64_t kMaxPieces = 1 << 16;

Value lower_identity(Context& op) { return op.input(); }

Value lower_dropout(Context& op) {
  if ((!op.has("train") || op.flag("train")) && op.real("p") != 0) {
    fail(ErrorKind::Unsupported,
         "dropout in training mode is random; call eval() on the model before exporting it");
  }
  if (op.name() != "native_dropout") return op.input();
  return Values{op.input(), filled(op, op.input().sizes, DType::Bool, true)};
}

/// Replaces a -1 by the size that makes `sizes` hold as many elements as `given`.
Sizes infer_sizes(Context& op, Sizes given, Sizes sizes) {
  const auto is_open = [&](const Index& size) { return op.holds(size == -1); };
  const auto open = std::ranges::find_if(sizes, is_open);
  Index known = 1;
  for (auto size = sizes.begin(); size != sizes.end(); ++size) {
    if (size == open) continue;
    require(op.holds(*size >= 0), "size {} is invalid", op.hint(*size));
    require(open == sizes.end() || op.holds(*size != 0), "-1 is ambiguous beside a size of 0");
    // Symbols on both sides cancel, which keeps the quotient a polynomial.
    const auto twin =
        std::ranges::find_if(given, [&](const Index& other) { return identical(other, *size); });
    if (twin != given.end() && open != sizes.end()) {
      given.erase(twin);
    } else {
      known = known * *size;
    }
  }
  if (open != sizes.end()) *open = ir::product(given) / known;
  return sizes;
}

Tensor view_as(Context& op, const Sizes& sizes) {
  const Tensor& x = op.input();
  if (op.holds(ir::product(sizes) == ir::product(x.sizes))) return op.reshape(x, sizes);
  fail(ErrorKind::InvalidArgument, "sizes {} cannot be viewed as {}", op.describe(x.sizes),
       op.describe(sizes));
}

Sizes target_sizes(Context& op) {
  return op.has("other") ? op.tensor("other").sizes : op.indices(op.has("shape") ? "shape" : "size");
}

Value lower_view(Context& op) { return view_as(op, infer_sizes(op, op.input().sizes, target_sizes(op))); }

Value lower_flatten(Context& op) {
  const Sizes sizes = at_least_1d(op, op.input()).sizes;
  const int first = op.dim("start_dim", op.input().rank());
  const int last = op.dim("end_dim", op.input().rank());
  require(first <= last, "start_dim comes after end_dim");
  return view_as(
      op,
      join({head(sizes, first), {ir::product(after(head(sizes, last + 1), first))}, after(sizes, last + 1)}));
}

Value lower_unflatten(Context& op) {
  const Sizes sizes = at_least_1d(op, op.input()).sizes;
  const int dim = op.dim("dim", op.input().rank());
  return view_as(op, join({head(sizes, dim), infer_sizes(op, {sizes[dim]}, op.indices("sizes")),
                           after(sizes, dim + 1)}));
}

Value lower_squeeze(Context& op) {
  const Tensor& x = op.input();
  const std::vector<bool> named =
      op.has("dim") ? dim_set(op.integers("dim"), x.rank()) : std::vector(x.rank(), true);
  Sizes sizes;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (!named[dim] || op.holds(x.sizes[dim] != 1)) sizes.push_back(x.sizes[dim]);
  }
  return op.reshape(x, sizes);
}

Value lower_unsqueeze(Context& op) {
  return unsqueezed(op, op.input(), op.dim("dim", op.input().rank() + 1));
}

Tensor permuted(Context& op, const std::vector<int>& order) {
  if (std::ranges::is_sorted(order)) return op.input();
  const Tensor result = op.builder().permute(op.input(), order);
  if (const Quantised* source = quantised_source(op, op.input()))
    note_source(op, result, source->permuted(order));
  return result;
}

Value lower_permute(Context& op) {
  const int rank = op.input().rank();
  const std::vector<std::int64_t> dims = op.integers("dims");
  require(std::ssize(dims) == rank, "needs {} dimensions, but got {}", rank, dims.size());
  dim_set(dims, rank);
  std::vector<int> order;
  for (const std::int64_t dim : dims) order.push_back(wrap_dim(dim, rank));
  return permuted(op, order);
}

Value lower_transpose(Context& op) {
  const int rank = op.input().rank();
  if (op.name() == "t") require_rank(op.input(), 0, 2, "the input");
  const int first = op.has("dim0") ? op.dim("dim0", rank) : rank - 2;
  const int second = op.has("dim1") ? op.dim("dim1", rank) : rank - 1;
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (rank > 1) std::swap(order[first], order[second]);
  return permuted(op, order);
}

Value lower_reverse_dims(Context& op) {
  std::vector<int> order(op.input().rank());
  std::iota(order.rbegin(), order.rend(), 0);
  return permuted(op, order);
}

Value lower_move_dim(Context& op) {
  const int rank = op.input().rank();
  return move_dim(op, op.input(), op.dim("source", rank), op.dim("destination", rank));
}

Value lower_expand(Context& op) {
  const Tensor& x = op.input();
  Sizes sizes = target_sizes(op);
  const int added = static_cast<int>(sizes.size()) - x.rank();
  for (int dim = 0; dim < x.rank() && added >= 0; ++dim) {
    Index& size = sizes[added + dim];
    if (op.holds(size == -1) || (!x.sizes[dim].is(1) && op.holds(size == x.sizes[dim]))) size = x.sizes[dim];
  }
  require_broadcastable(op, x.sizes, sizes, "the input");
  return expanded(op, x, sizes);
}

Value lower_broadcast_tensors(Context& op) {
  Sizes sizes;
  for (const Tensor& tensor : op.tensors("tensors")) sizes = broadcast(op, sizes, tensor.sizes);
  Values results;
  for (const Tensor& tensor : op.tensors("tensors")) results.emplace_back(expanded(op, tensor, sizes));
  return results;
}

Value lower_meshgrid(Context& op) {
  const std::string_view indexing = op.has("indexing") ? op.text("indexing") : "ij";
  require(indexing == "ij" || indexing == "xy", "indexing '{}' is unknown", indexing);
  std::vector<Tensor> axes = op.tensors("tensors");
  const bool swapped = indexing == "xy" && axes.size() > 1;
  if (swapped) std::swap(axes[0], axes[1]);
  Sizes sizes;
  for (Tensor& axis : axes) {
    require_rank(axis, 0, 1, "each tensor");
    axis = at_least_1d(op, axis);
    sizes.push_back(axis.sizes[0]);
  }
  Values grids;
  for (std::size_t dim = 0; dim < axes.size(); ++dim) {
    grids.emplace_back(
        op.map(sizes, axes[dim].dtype, [&](const Coords& at) { return axes[dim]({at[dim]}); }));
  }
  if (swapped) std::swap(grids[0], grids[1]);
  return grids;
}

Value lower_slice(Context& op) {
  const Slice slice = read_slice(op);
  if (slice.step == 1) return narrow(op, op.input(), slice.dim, slice.start, slice.length);
  return op.map(slice.sizes(op.input()), op.input().dtype,
                [&](const Coords& at) { return op.input()(slice.source(at)); });
}

Value lower_narrow(Context& op) {
  const Tensor& x = op.input();
  require_rank(x, 1, ir::kMaxRank, "the input");
  const int dim = op.dim("dim", x.rank());
  const Index start = op.holds(op.index("start") < 0) ? op.index("start") + x.sizes[dim] : op.index("start");
  const Index length = op.index("length");
  require(op.holds(start >= 0) && op.holds(length >= 0) && op.holds(start + length <= x.sizes[dim]),
          "{} elements from {} do not fit in a dimension of size {}", op.hint(length), op.hint(start),
          op.hint(x.sizes[dim]));
  return narrow(op, x, dim, start, length);
}

Value lower_select(Context& op) {
  const Slice slice = read_selection(op);
  return selected(op, op.input(), slice.dim, slice.start);
}

int split_dim(Context& op) {
  require_rank(op.input(), 1, ir::kMaxRank, "the input");
  return op.dim("dim", op.input().rank());
}

std::int64_t piece_count(Context& op, const Index& pieces) {
  const std::int64_t count = op.specialise(pieces);
  if (count > kMaxPieces)
    fail(ErrorKind::Unsupported, "{} pieces are above the limit of {}", count, kMaxPieces);
  return count;
}

Values split_into(Context& op, int dim, const Sizes& lengths) {
  Index total = 0;
  for (const Index& length : lengths) {
    require(op.holds(length >= 0), "size {} is negative", op.hint(length));
    total = total + length;
  }
  require_equal(op, total, op.input().sizes[dim], "the sum of the sizes");
  Values pieces;
  Index start = 0;
  for (const Index& length : lengths) {
    pieces.emplace_back(narrow(op, op.input(), dim, start, length));
    start = start + length;
  }
  return pieces;
}

Values split_evenly(Context& op, int dim, const Index& length) {
  const Index& size = op.input().sizes[dim];
  if (op.holds(size == 0)) return {op.input()};
  require(op.holds(length > 0), "the size of a piece must be positive");
  const std::int64_t count = piece_count(op, ceil_div(size, length));
  Sizes lengths(count, length);
  lengths.back() = size - length * (count - 1);
  return split_into(op, dim, lengths);
}

Value lower_split(Context& op) { return split_evenly(op, split_dim(op), op.index("split_size")); }

Value lower_split_with_sizes(Context& op) {
  return split_into(op, split_dim(op), op.indices(op.schema()[1].name));
}

Value lower_chunk(Context& op) {
  const int dim = split_dim(op);
  const std::int64_t chunks = piece_count(op, op.index("chunks"));
  require(chunks > 0, "chunks must be positive");
  if (op.holds(op.input().sizes[dim] == 0)) return Values(chunks, op.input());
  return split_evenly(op, dim, ceil_div(op.input().sizes[dim], chunks));
}

Value lower_unbind(Context& op) {
  const int dim = split_dim(op);
  Values pieces(piece_count(op, op.input().sizes[dim]));
  for (int i = 0; i < std::ssize(pieces); ++i) pieces[i] = selected(op, op.input(), dim, i);
  return pieces;
}

Value lower_diagonal(Context& op) {
  const Diagonal diagonal = read_diagonal(op);
  return op.map(diagonal.sizes, op.input().dtype,
                [&](const Coords& at) { return op.input()(diagonal.source(at)); });
}

Value lower_unfold(Context& op) {
  const Tensor x = at_least_1d(op, op.input());
  const int dim = op.dim("dimension", x.rank());
  const Index size = op.index("size");
  const std::int64_t step = op.per_dimension("step", 1, 1)[0];
  require(op.holds(size >= 0) && op.holds(size <= x.sizes[dim]),
          "a window of {} does not fit in a size of {}", op.hint(size), op.hint(x.sizes[dim]));
  if (op.input().rank() == 0) return narrow(op, x, 0, 0, size);
  const Sizes sizes = join({replaced(x.sizes, dim, (x.sizes[dim] - size) / step + 1), {size}});
  return op.map(sizes, x.dtype, [&](const Coords& at) {
    return x(replaced(before_last(at, 1), dim, at[dim] * step + at.back()));
  });
}

Value lower_as_strided(Context& op) {
  const Strided strided = read_strided(op);
  const Tensor flat = flattened(op, op.input());
  return op.map(strided.sizes, flat.dtype, [&](const Coords& at) { return flat({strided.address(at)}); });
}

Value lower_resize(Context& op) {
  const Tensor flat = flattened(op, op.input());
  const Sizes sizes = op.indices("size");
  return op.map(sizes, flat.dtype, [&](const Coords& at) {
    const Index position = ir::flatten(at, sizes);
    return branch(position < flat.sizes[0], flat({position}), false);
  });
}

constexpr Operator kViews[] = {
    {"alias detach lift_fresh positive conj _conj_physical resolve_conj resolve_neg et_vk::prepack "
     "et_copy::_h2d_copy et_copy::_d2h_copy",
     "Tensor self", lower_identity},
    {"clone contiguous", "Tensor self, Any memory_format=None", lower_identity},
    {"dim_order_ops::_clone_dim_order", "Tensor self, bool non_blocking=False, Any dim_order=None",
     lower_identity},
    {"dropout native_dropout feature_dropout alpha_dropout feature_alpha_dropout",
     "Tensor input, float p, bool? train", lower_dropout},
    {"view _unsafe_view executorch_prim::et_view", "Tensor self, int[] size", lower_view},
    {"reshape", "Tensor self, int[] shape", lower_view},
    {"_reshape_alias", "Tensor self, int[] size, Any stride", lower_view},
    {"view_as reshape_as", "Tensor self, Tensor other", lower_view},
    {"flatten.using_ints", "Tensor self, int start_dim=0, int end_dim=-1", lower_flatten},
    {"unflatten.int", "Tensor self, int dim, int[] sizes", lower_unflatten},
    {"squeeze squeeze.dim squeeze.dims", "Tensor self, int[]? dim=None", lower_squeeze},
    {"unsqueeze", "Tensor self, int dim", lower_unsqueeze},
    {"permute", "Tensor self, int[] dims", lower_permute},
    {"transpose.int swapdims", "Tensor self, int dim0, int dim1", lower_transpose},
    {"t mT", "Tensor self", lower_transpose},
    {"numpy_T", "Tensor self", lower_reverse_dims},
    {"movedim.int moveaxis.int", "Tensor self, int source, int destination", lower_move_dim},
    {"expand broadcast_to", "Tensor self, int[] size, bool implicit=False", lower_expand},
    {"expand_as", "Tensor self, Tensor other", lower_expand},
    {"broadcast_tensors", "Tensor[] tensors", lower_broadcast_tensors},
    {"meshgrid meshgrid.indexing", "Tensor[] tensors, str? indexing=None", lower_meshgrid},
    {"slice.Tensor", "Tensor self, int dim=0, int? start=None, int? end=None, int step=1", lower_slice},
    {"narrow", "Tensor self, int dim, int start, int length", lower_narrow},
    {"select.int", "Tensor self, int dim, int index", lower_select},
    {"split.Tensor unsafe_split.Tensor", "Tensor self, int split_size, int dim=0", lower_split},
    {"split.sizes", "Tensor self, int[] split_size, int dim=0", lower_split_with_sizes},
    {"split_with_sizes unsafe_split_with_sizes", "Tensor self, int[] split_sizes, int dim=0",
     lower_split_with_sizes},
    {"chunk unsafe_chunk", "Tensor self, int chunks, int dim=0", lower_chunk},
    {"unbind.int", "Tensor self, int dim=0", lower_unbind},
    {"diagonal", "Tensor self, int offset=0, int dim1=0, int dim2=1", lower_diagonal},
    {"unfold", "Tensor self, int dimension, int size, int step", lower_unfold},
    {"as_strided", "Tensor self, int[] size, int[] stride, int? storage_offset=None", lower_as_strided},
    {"resize resize_", "Tensor self, int[] size, Any memory_format=None", lower_resize},
};

}  // namespace

Operators view_operators() { return kViews; }

}  // namespace pumice::ops
