#include "ops/tensors.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace pumice::ops {

Coords replaced(Coords at, int dim, const Index& value) {
  at.at(dim) = value;
  return at;
}

Coords inserted(Coords at, int dim, const Index& value) {
  at.insert(at.begin() + dim, value);
  return at;
}

Coords removed(Coords at, int dim) {
  at.erase(at.begin() + dim);
  return at;
}

Coords head(const Coords& at, int count) { return {at.begin(), at.begin() + count}; }
Coords tail(const Coords& at, int count) { return {at.end() - count, at.end()}; }
Coords after(const Coords& at, int count) { return {at.begin() + count, at.end()}; }
Coords before_last(const Coords& at, int count) { return {at.begin(), at.end() - count}; }

Coords join(std::initializer_list<Coords> parts) {
  Coords whole;
  for (const Coords& part : parts) whole.insert(whole.end(), part.begin(), part.end());
  return whole;
}

Sizes to_sizes(const std::vector<std::int64_t>& integers) { return {integers.begin(), integers.end()}; }

Expr within(const Index& position, const Index& size) { return Expr(position >= 0) & Expr(position < size); }

Expr within(const Coords& at, const Sizes& sizes) {
  Expr inside = true;
  for (std::size_t dim = 0; dim < at.size(); ++dim) inside = inside & within(at[dim], sizes[dim]);
  return inside;
}

Index clamped(const Index& position, const Index& low, const Index& high) {
  return min(max(position, low), high);
}

Index saturated(const Index& position) {
  return position.is_constant() ? std::clamp<std::int64_t>(position.constant_term(), -INT32_MAX, INT32_MAX)
                                : position;
}

Index wrapped_index(const Expr& value, const Index& size) {
  return ir::checked_index(select(value < 0, value + Expr(size), value), size);
}

DType promote_types(DType left, DType right) {
  const auto [low, high] = std::minmax(left, right);
  if (low == DType::UInt8 && high == DType::Int8) return DType::Int16;
  if (low == DType::Float16 && high == DType::BFloat16) return DType::Float32;
  return high;
}

DType result_type(const Values& operands) {
  // Tensors with dimensions, tensors without, numbers. A later class matters only if its kind is higher.
  std::array<DType, 3> classes = {DType::Bool, DType::Bool, DType::Bool};
  for (const Value& operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand)) {
      DType& common = classes[tensor->rank() > 0 ? 0 : 1];
      common = promote_types(common, tensor->dtype);
    }
    if (std::holds_alternative<Index>(operand)) classes[2] = promote_types(classes[2], DType::Int64);
    if (std::holds_alternative<double>(operand)) classes[2] = DType::Float32;
  }
  const auto kind = [](DType dtype) { return int{dtype != DType::Bool} + int{is_floating(dtype)}; };
  return std::ranges::max(classes, {}, kind);
}

DType to_floating(DType dtype) { return is_floating(dtype) ? dtype : DType::Float32; }

bool is_integer(DType dtype) { return dtype != DType::Bool && !is_floating(dtype); }

DType product_dtype(DType dtype) { return dtype == DType::Int8 ? dtype : std::max(dtype, DType::Int32); }

DType accumulation_dtype(Context& op) {
  const DType usual = std::max(op.input().dtype, DType::Int64);
  // Where a file leaves the argument out, its record may also be narrowed, so only a change of kind counts.
  const DType stated = op.dtype("dtype", usual);
  return op.has("dtype") || is_floating(stated) != is_floating(usual) ? stated : usual;
}

Expr computed_as(const Expr& value, DType dtype) {
  return cast(value, is_floating(dtype) ? ir::register_type(dtype) : dtype);
}

bool same_sizes(Context& op, const Sizes& left, const Sizes& right) {
  return std::ranges::equal(left, right, [&](const Index& a, const Index& b) { return op.holds(a == b); });
}

bool is_empty(Context& op, const Sizes& sizes) {
  return std::ranges::any_of(sizes, [&](const Index& size) { return op.holds(size == 0); });
}

void require_sizes(Context& op, const Tensor& tensor, const Sizes& sizes, std::string_view what) {
  if (same_sizes(op, tensor.sizes, sizes)) return;
  fail(ErrorKind::InvalidArgument, "{} must have sizes {}, but has {}", what, op.describe(sizes),
       op.describe(tensor.sizes));
}

void require_equal(Context& op, const Index& actual, const Index& expected, std::string_view what) {
  if (op.holds(actual == expected)) return;
  fail(ErrorKind::InvalidArgument, "{} must be {}, but is {}", what, op.hint(expected), op.hint(actual));
}

void require_rank(const Tensor& tensor, int least, int most, std::string_view what) {
  const int rank = tensor.rank();
  require(least != most || rank == least, "{} must have rank {}, but has rank {}", what, least, rank);
  require(rank >= least && rank <= most, "{} must have rank {} to {}, but has rank {}", what, least, most,
          rank);
}

void require_floating(const Tensor& tensor, std::string_view what) {
  require(is_floating(tensor.dtype), "{} must have a floating-point dtype, but is {}", what,
          name_of(tensor.dtype));
}

void require_integer(const Tensor& tensor, std::string_view what) {
  require(is_integer(tensor.dtype), "{} must have an integer dtype, but is {}", what, name_of(tensor.dtype));
}

void require_indexable(Context& op, const Index& size, const Sizes& index_sizes) {
  if (op.holds(size == 0) && !is_empty(op, index_sizes)) {
    fail(ErrorKind::IndexOutOfRange, "an index is out of range for a dimension of size 0");
  }
}

std::vector<bool> dim_set(const std::vector<std::int64_t>& dims, int rank) {
  std::vector<bool> named(std::max(rank, 1));
  for (const std::int64_t given : dims) {
    const int dim = wrap_dim(given, rank);
    require(!named[dim], "dimension {} is named twice", dim);
    named[dim] = true;
  }
  named.resize(rank);
  return named;
}

Sizes broadcast(Context& op, const Sizes& left, const Sizes& right) {
  Sizes sizes = left.size() >= right.size() ? left : right;
  for (std::size_t back = 1; back <= std::min(left.size(), right.size()); ++back) {
    const Index& a = left[left.size() - back];
    const Index& b = right[right.size() - back];
    Index& size = sizes[sizes.size() - back];
    if (a.is(1) || b.is(1)) {
      size = a.is(1) ? b : a;
    } else if (op.holds(a == b)) {
      size = b.is_constant() ? b : a;
    } else if (op.holds(a == 1) || op.holds(b == 1)) {
      size = op.holds(a == 1) ? b : a;
    } else {
      fail(ErrorKind::InvalidArgument, "sizes {} and {} do not broadcast", op.describe(left),
           op.describe(right));
    }
  }
  return sizes;
}

Sizes sizes_of(const Value& operand) {
  const auto* tensor = std::get_if<Tensor>(&operand);
  return tensor != nullptr ? tensor->sizes : Sizes();
}

void require_broadcastable(Context& op, const Sizes& from, const Sizes& to, std::string_view what) {
  const auto fits = [&](const Index& a, const Index& b) {
    return a.is(1) || op.holds(a == b) || op.holds(a == 1);
  };
  if (from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(), fits)) return;
  fail(ErrorKind::InvalidArgument, "{} has sizes {}, which do not broadcast to {}", what, op.describe(from),
       op.describe(to));
}

Coords broadcast_coords(Context& op, const Sizes& sizes, const Coords& at) {
  Coords source = tail(at, static_cast<int>(sizes.size()));
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    if (op.holds(sizes[dim] == 1)) source[dim] = 0;
  }
  return source;
}

Expr element_of(Context& op, const Value& operand, const Coords& at) {
  if (const auto* truth = std::get_if<bool>(&operand)) return *truth;
  if (const auto* index = std::get_if<Index>(&operand)) return Expr(*index);
  if (const auto* real = std::get_if<double>(&operand)) return *real;
  const auto& tensor = std::get<Tensor>(operand);
  return tensor(broadcast_coords(op, tensor.sizes, at));
}

Tensor filled(Context& op, const Sizes& sizes, DType dtype, const Expr& value) {
  return op.map(sizes, dtype, [&](const Coords&) { return cast(value, dtype); });
}

Tensor convert(Context& op, const Tensor& tensor, DType dtype) {
  if (tensor.dtype == dtype) return tensor;
  return op.map(tensor.sizes, dtype, [&](const Coords& at) { return cast(tensor(at), dtype); });
}

Tensor flattened(Context& op, const Tensor& tensor) {
  return op.reshape(tensor, {ir::product(tensor.sizes)});
}

Tensor at_least_1d(Context& op, const Tensor& tensor) {
  return tensor.rank() == 0 ? flattened(op, tensor) : tensor;
}

Tensor unsqueezed(Context& op, const Tensor& tensor, int dim) {
  return op.map(inserted(tensor.sizes, dim, 1), tensor.dtype,
                [&](const Coords& at) { return tensor(removed(at, dim)); });
}

Tensor expanded(Context& op, const Tensor& tensor, const Sizes& sizes) {
  if (identical(tensor.sizes, sizes)) return tensor;
  return op.map(sizes, tensor.dtype, [&](const Coords& at) { return element_of(op, tensor, at); });
}

Tensor selected(Context& op, const Tensor& x, int dim, const Index& position) {
  return op.map(removed(x.sizes, dim), x.dtype,
                [&](const Coords& at) { return x(inserted(at, dim, position)); });
}

Tensor narrow(Context& op, const Tensor& tensor, int dim, const Index& start, const Index& length) {
  if (start.is(0) && identical(length, tensor.sizes[dim])) return tensor;
  return op.map(replaced(tensor.sizes, dim, length), tensor.dtype,
                [&](const Coords& at) { return tensor(replaced(at, dim, at[dim] + start)); });
}

Tensor move_dim(Context& op, const Tensor& tensor, int from, int to) {
  if (from == to) return tensor;
  std::vector<int> order(tensor.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return op.builder().permute(tensor, order);
}

std::optional<Tensor> channel_vector(Context& op, std::string_view name, const Index& count) {
  if (!op.has(name)) return std::nullopt;
  const Tensor vector = flattened(op, op.tensor(name));
  require_sizes(op, vector, {count}, name);
  return vector;
}

}  // namespace pumice::ops
