#include "ir/builder.h"

#include <algorithm>

#include "base/fail.h"
#include "ir/rewrite.h"

namespace pumice::ir {
namespace {

/// More parts than this are joined in a tree, since each is a buffer that a reader would have to bind.
constexpr std::size_t kMaxBranchedParts = 6;
/// Outer and dot products have nothing for a tile to reuse, and as maps they keep float32 operands.
constexpr std::int64_t kLeastProductSize = 2;

Expr convert(const Expr& value, DType dtype) {
  return cast(value, is_floating(dtype) ? register_type(dtype) : dtype);
}

bool is_empty(const Sizes& sizes) {
  return std::any_of(sizes.begin(), sizes.end(), [](const Index& size) { return size.is(0); });
}

/// Checks sizes against the limits. Zero is made a constant, so that every axis has at least one point.
Sizes checked(Symbols& symbols, Sizes sizes) {
  if (sizes.size() > 2 * kMaxRank)
    fail(ErrorKind::Unsupported, "rank {} is above the limit of {}", sizes.size(), kMaxRank);
  std::int64_t count = 1;
  for (Index& size : sizes) {
    require(symbols.holds(size >= 0), "size {} is negative", symbols.hint(size));
    if (symbols.holds(size == 0)) size = 0;
    count = saturating_multiply(count, symbols.hint(size));
  }
  if (count > kMaxElements) {
    fail(ErrorKind::Unsupported, "a tensor of {} elements is above the limit of {}", count, kMaxElements);
  }
  return sizes;
}

}  // namespace

Tensor Builder::add(Role role, const Sizes& sizes, DType dtype, std::optional<Layout> layout) {
  TensorInfo info;
  info.role = role;
  info.dtype = dtype;
  info.sizes = checked(symbols(), sizes);
  info.layout = std::move(layout);
  if (role != Role::Intermediate && !info.layout)
    info.layout = Layout::contiguous(static_cast<int>(sizes.size()));
  definitions_.push_back(-1);
  return graph_.add_tensor(std::move(info));
}

void Builder::add_node(Node node) {
  if (!graph_.sources.empty()) node.sources = {static_cast<int>(graph_.sources.size()) - 1};
  graph_.nodes.push_back(std::move(node));
}

void Builder::set_source(std::string label) { graph_.sources.push_back(std::move(label)); }

Tensor Builder::copy(const Tensor& value, const Tensor& destination) {
  if (!is_empty(destination.sizes)) {
    add_node(
        make_definition(destination, convert(value(axes_for(destination.sizes)), destination.dtype), {}));
  }
  return destination;
}

Tensor Builder::map(const Sizes& sizes, DType dtype, Element element) {
  Tensor tensor = add(Role::Intermediate, sizes, dtype);
  if (is_empty(tensor.sizes)) return tensor;
  add_node(make_definition(tensor, convert(element(axes_for(tensor.sizes)), dtype), {}));
  definitions_[static_cast<std::size_t>(tensor.id)] = static_cast<int>(graph_.nodes.size()) - 1;
  return tensor;
}

Expr Builder::reduce(Reduction reduction, const Sizes& extents, Element element) {
  const Sizes sizes = checked(symbols(), extents);
  if (is_empty(sizes)) {
    const DType type = element(Coords(sizes.size())).type();
    return ir::reduce(reduction, {}, identity_of(reduction, type));
  }
  const Coords axes = graph_.fresh_axes(sizes);
  return ir::reduce(reduction, axes, element(axes));
}

Tensor Builder::product(const ProductShape& shape, DType result, DType operand, ProductOperand a,
                        ProductOperand b) {
  const Sizes sizes = checked(symbols(), joined({shape.batch, shape.rows, shape.columns}));
  const Sizes depth = checked(symbols(), shape.depth);
  if (is_empty(sizes) || is_empty(depth)) return map(sizes, result, [](const Coords&) { return Expr(0); });

  const Coords axes = axes_for(sizes);
  const Coords batch = slice(axes, 0, shape.batch.size());
  const Coords rows = slice(axes, batch.size(), shape.rows.size());
  const Coords columns = slice(axes, batch.size() + rows.size(), shape.columns.size());
  const DType sums = std::max(register_type(operand), DType::Int32);
  if (ir::product(depth).range().high <= kLeastProductSize ||
      ir::product(joined({shape.rows, shape.columns})).range().high <= kLeastProductSize) {
    return map(sizes, result, [&](const Coords&) {
      return reduce(Reduction::Sum, depth, [&](const Coords& at) {
        return cast(a(batch, rows, at), sums) * cast(b(batch, columns, at), sums);
      });
    });
  }
  Product product;
  product.batch_axes = static_cast<int>(shape.batch.size());
  product.row_axes = static_cast<int>(shape.rows.size());
  product.depth = graph_.fresh_axes(depth);
  product.a = cast(a(batch, rows, product.depth), sums);
  product.b = {cast(b(batch, columns, product.depth), sums)};
  product.operand = operand;
  Tensor tensor = add(Role::Intermediate, sizes, result);
  add_node({axes, std::move(product), {{tensor.id, axes, convert(ir::result(0, sums), result), {}}}, {}});
  return tensor;
}

Tensor Builder::attention(const AttentionShape& shape, DType dtype, AttentionOperand query,
                          AttentionOperand key, AttentionOperand value,
                          FunctionRef<Expr(const Expr&, const Coords&, const Index&, const Index&)> score) {
  const Sizes sizes = checked(symbols(), joined({shape.batch, {shape.queries, shape.features}}));
  const Sizes inner = checked(symbols(), {shape.keys, shape.depth});
  if (is_empty(sizes) || inner[0].is(0)) return map(sizes, dtype, [](const Coords&) { return Expr(0); });
  if (dtype == DType::Float64) fail(ErrorKind::Unsupported, "attention in float64 is not supported");

  const Coords axes = axes_for(sizes);
  const Coords batch = slice(axes, 0, shape.batch.size());
  const Index& row = axes[batch.size()];
  const Coords bound = graph_.fresh_axes(inner);
  Attention attention;
  attention.key_axis = bound[0];
  attention.depth_axis = bound[1];
  attention.query = cast(query(batch, row, bound[1]), DType::Float32);
  attention.key = cast(key(batch, bound[0], bound[1]), DType::Float32);
  attention.value = cast(value(batch, bound[0], axes.back()), DType::Float32);
  attention.score = cast(score(result(0, DType::Float32), batch, row, bound[0]), DType::Float32);
  attention.operand = dtype;
  Tensor tensor = add(Role::Intermediate, sizes, dtype);
  add_node({axes, std::move(attention), {{tensor.id, axes, result(0, DType::Float32), {}}}, {}});
  return tensor;
}

Tensor Builder::scan(const Sizes& sizes, DType dtype, Reduction reduction, std::int64_t run, Element element,
                     Element restarts) {
  Tensor tensor = add(Role::Intermediate, sizes, dtype);
  if (is_empty(tensor.sizes)) return tensor;
  const Coords axes = axes_for(tensor.sizes);
  const DType type = std::max(register_type(dtype), DType::Int32);
  add_node({axes,
            Scan{reduction, cast(element(axes), type), cast(restarts(axes), DType::Bool), run},
            {{tensor.id, axes, convert(result(0, type), dtype), {}}},
            {}});
  return tensor;
}

Sorted Builder::sort(const Tensor& keys, std::int64_t run) {
  Sorted sorted = {add(Role::Intermediate, keys.sizes, DType::Int32),
                   add(Role::Intermediate, keys.sizes, keys.dtype)};
  if (is_empty(keys.sizes)) return sorted;
  const Coords axes = axes_for(keys.sizes);
  add_node({axes,
            Sort{keys(axes), run},
            {{sorted.positions.id, axes, result(0, DType::Int32), {}},
             {sorted.keys.id, axes, result(1, keys.dtype), {}}},
            {}});
  return sorted;
}

Tensor Builder::scatter(const Tensor& base, const Sizes& domain, int ordered_axes,
                        FunctionRef<Write(const Coords&, const Tensor&)> write) {
  const Sizes extents = checked(symbols(), domain);
  if (is_empty(extents)) return base;
  Tensor tensor = add(Role::Intermediate, base.sizes, base.dtype);
  const Coords axes = axes_for(extents);
  const Write planned = write(axes, tensor);
  if (is_empty(tensor.sizes)) return base;
  copy(base, tensor);
  const Expr condition = planned.condition.empty() ? Expr() : cast(planned.condition, DType::Bool);
  add_node({axes,
            Scatter{ordered_axes},
            {{tensor.id, planned.coords, convert(planned.value, tensor.dtype), both(condition, {})}},
            {}});
  return tensor;
}

Tensor Builder::reshape(const Tensor& tensor, const Sizes& sizes) {
  if (identical(tensor.sizes, sizes)) return tensor;
  require(holds(ir::product(tensor.sizes) == ir::product(sizes)), "{} elements cannot be viewed as {}",
          symbols().hint(ir::product(tensor.sizes)), symbols().hint(ir::product(sizes)));
  return map(sizes, tensor.dtype,
             [&](const Coords& at) { return tensor(unflatten(flatten(at, sizes), tensor.sizes)); });
}

Tensor Builder::permute(const Tensor& tensor, const std::vector<int>& order) {
  Sizes sizes;
  for (const int dim : order) sizes.push_back(tensor.sizes.at(static_cast<std::size_t>(dim)));
  return map(sizes, tensor.dtype, [&](const Coords& at) {
    Coords source(at.size());
    for (std::size_t dim = 0; dim < at.size(); ++dim) source[static_cast<std::size_t>(order[dim])] = at[dim];
    return tensor(source);
  });
}

Tensor Builder::concatenate(const std::vector<Tensor>& parts, int dim) {
  const auto axis = static_cast<std::size_t>(dim);
  std::vector<Tensor> filled;
  Sizes starts;
  Sizes sizes = parts.at(0).sizes;
  sizes.at(axis) = 0;
  for (const Tensor& part : parts) {
    if (part.sizes[axis].is(0)) continue;
    filled.push_back(part);
    starts.push_back(sizes[axis]);
    sizes[axis] = sizes[axis] + part.sizes[axis];
  }
  if (filled.size() == 1) return filled[0];
  if (filled.size() > kMaxBranchedParts) {
    std::vector<Tensor> groups;
    for (auto first = filled.begin(); first != filled.end();) {
      const auto last = first + std::min<std::ptrdiff_t>(kMaxBranchedParts, filled.end() - first);
      groups.push_back(concatenate({std::exchange(first, last), last}, dim));
    }
    return concatenate(groups, dim);
  }
  return map(sizes, parts[0].dtype, [&](const Coords& at) {
    Expr value;
    for (std::size_t i = filled.size(); i-- > 0;) {
      Coords source = at;
      source[axis] = at[axis] - starts[i];
      value = value.empty() ? filled[i](source) : branch(at[axis] < starts[i + 1], filled[i](source), value);
    }
    return value;
  });
}

Tensor Builder::input(const Sizes& sizes, DType dtype, std::optional<Layout> layout) {
  return add(Role::Input, sizes, dtype, std::move(layout));
}

Tensor Builder::output(const Tensor& value, std::optional<Layout> layout) {
  return copy(value, add(Role::Output, value.sizes, value.dtype, std::move(layout)));
}

Tensor Builder::resident(const Sizes& sizes, DType dtype, std::optional<Layout> layout) {
  return add(Role::Resident, sizes, dtype, std::move(layout));
}

void Builder::assign(const Tensor& resident, const Tensor& value) {
  if (resident.id == value.id) return;
  graph_[copy(value, add(Role::Intermediate, resident.sizes, resident.dtype)).id].destination = resident.id;
}

Tensor Builder::constant(const std::vector<std::int64_t>& sizes, DType dtype, std::span<const std::byte> data,
                         const std::vector<std::int64_t>& strides) {
  require(strides.empty() || strides.size() == sizes.size(), "a constant has {} sizes but {} strides",
          sizes.size(), strides.size());
  const Sizes shape = checked(symbols(), Sizes(sizes.begin(), sizes.end()));
  if (is_empty(shape)) return add(Role::Intermediate, shape, dtype);
  std::int64_t span = 1;
  bool contiguous = true;
  for (std::size_t dim = sizes.size(); dim-- > 0;) {
    const std::int64_t stride = strides.empty() ? span : strides[dim];
    require(stride >= 0, "a constant has a negative stride");
    contiguous &= sizes[dim] == 1 || stride == span;
    span = saturating_add(span, saturating_multiply(sizes[dim] - 1, stride));
  }
  const std::int64_t bytes = saturating_multiply(span, size_of(dtype));
  require(bytes <= static_cast<std::int64_t>(data.size()), "a constant needs {} bytes but has {}", bytes,
          data.size());
  const Tensor stored = add(Role::Constant, contiguous ? shape : Sizes{span}, dtype);
  graph_[stored.id].data = data.first(static_cast<std::size_t>(bytes));
  if (contiguous) return stored;
  return map(shape, dtype, [&](const Coords& at) {
    Index address = 0;
    for (std::size_t dim = 0; dim < at.size(); ++dim) address = address + at[dim] * strides[dim];
    return stored({address});
  });
}

Tensor Builder::pinned(const Sizes& sizes, DType dtype, const Layout& layout) {
  Tensor tensor = add(Role::Intermediate, sizes, dtype, layout);
  graph_[tensor.id].pinned = true;
  return tensor;
}

Tensor Builder::pin(const Tensor& value, const Layout& layout) {
  return copy(value, pinned(value.sizes, value.dtype, layout));
}

void Builder::custom(Custom kernel) { add_node({{}, std::move(kernel), {}, {}}); }

}  // namespace pumice::ir
