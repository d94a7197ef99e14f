#include "ops/math.h"
#include "ops/table.h"
#include "ops/window.h"

namespace pumice::ops {
namespace {

/// Which input positions make up each output of a pooling.
struct Pool {
  Sizes output;
  Sizes taps;
  /// Absent in adaptive pooling, where the sizes decide.
  std::optional<Window> window;
};

/// A box of positions, from `start` up to `end`. A window's box may reach into the padding.
struct Box {
  Coords start;
  Coords end;
};

Sizes pooled_plane(Context& op) { return tail(op.input().sizes, op.spatial_rank()); }

Pool read_pool(Context& op) {
  const int rank = op.spatial_rank();
  require_rank(op.input(), rank + 1, rank + 2, "the input");
  const Sizes plane = pooled_plane(op);
  require(!is_empty(op, plane), "the pooled dimensions must not be empty");
  if (op.has("kernel_size")) {
    const Window window = read_window(op, spatial_sizes(op, "kernel_size", rank));
    for (int dim = 0; dim < rank; ++dim) {
      require(op.holds(window.span(dim) >= 2 * window.padding[dim]),
              "the padding is more than half of the kernel");
    }
    return {window.output_sizes(op, plane, op.flag("ceil_mode")), window.kernel, window};
  }
  Pool pool{spatial_sizes(op, "output_size", rank), {}, std::nullopt};
  for (int dim = 0; dim < rank && !is_empty(op, pool.output); ++dim) {
    const bool even = op.holds(plane[dim] % pool.output[dim] == 0);
    if (!even) require_addressable(op, (plane[dim] + 1) * pool.output[dim]);
    pool.taps.push_back(plane[dim] / pool.output[dim] + (even ? 0 : 2));
  }
  return pool;
}

Box box_of(Context& op, const Pool& pool, const Coords& output) {
  const Sizes plane = pooled_plane(op);
  Box box;
  if (pool.window) box.start = pool.window->source(output, Coords(output.size()));
  for (int dim = 0; dim < std::ssize(output); ++dim) {
    if (pool.window) {
      box.end.push_back(min(box.start[dim] + pool.window->span(dim), plane[dim] + pool.window->padding[dim]));
    } else if (op.holds(plane[dim] % pool.output[dim] == 0)) {
      box.start.push_back(output[dim] * pool.taps[dim]);
      box.end.push_back(box.start[dim] + pool.taps[dim]);
    } else {
      box.start.push_back(output[dim] * plane[dim] / pool.output[dim]);
      box.end.push_back(ceil_div((output[dim] + 1) * plane[dim], pool.output[dim]));
    }
  }
  return box;
}

/// Reduces term(element, position in the plane) over one output's inputs. Other taps give `outside`.
Expr fold_pool(Context& op, const Pool& pool, const Coords& at, Reduction reduction, const Expr& outside,
               FunctionRef<Expr(const Expr&, const Index&)> term) {
  const int rank = op.spatial_rank();
  const Sizes plane = pooled_plane(op);
  const Box box = box_of(op, pool, tail(at, rank));
  return op.reduce(reduction, pool.taps, [&](const Coords& tap) {
    Coords position;
    for (int dim = 0; dim < rank; ++dim) {
      position.push_back(box.start[dim] + tap[dim] * (pool.window ? pool.window->dilation[dim] : 1));
    }
    const Expr element = op.input()(join({before_last(at, rank), position}));
    return branch(within(position, pool.window ? plane : box.end),
                  term(element, ir::flatten(position, plane)), outside);
  });
}

Expr element_alone(const Expr& element, const Index&) { return element; }

Sizes pooled_sizes(Context& op, const Pool& pool) {
  return join({before_last(op.input().sizes, op.spatial_rank()), pool.output});
}

Value lower_max_pool(Context& op) {
  const Pool pool = read_pool(op);
  const DType dtype = op.input().dtype;
  const auto largest = [&](const Coords& at) {
    return fold_pool(op, pool, at, Reduction::Maximum, lowest(ir::register_type(dtype)), &element_alone);
  };
  const Tensor values = op.map(pooled_sizes(op, pool), dtype, largest);
  if (pool.window && !op.is_named("indices")) return values;
  const Tensor positions = op.map(values.sizes, DType::Int64, [&](const Coords& at) {
    // PyTorch takes the first of equal values but the last NaN, so those are ranked below zero.
    const Expr best = largest(at);
    const Expr rank = fold_pool(op, pool, at, Reduction::Minimum, INT32_MAX,
                                [&](const Expr& element, const Index& position) {
                                  return select(is_nan(element), Expr(-position - 1),
                                                select(element == best, Expr(position), INT32_MAX));
                                });
    return select(rank < 0, -rank - 1, rank);
  });
  return Values{values, positions};
}

Expr pool_divisor(Context& op, const Pool& pool, const Coords& at) {
  if (op.has("divisor_override")) return Expr(op.index("divisor_override"));
  const Sizes plane = pooled_plane(op);
  const Box box = box_of(op, pool, tail(at, op.spatial_rank()));
  const bool with_padding = !pool.window || op.flag("count_include_pad");
  Index count = 1;
  for (int dim = 0; dim < op.spatial_rank(); ++dim) {
    count = count * (with_padding ? box.end[dim] - box.start[dim]
                                  : min(box.end[dim], plane[dim]) - max(box.start[dim], 0));
  }
  return Expr(count);
}

Value lower_average_pool(Context& op) {
  require(!op.has("divisor_override") || op.holds(op.index("divisor_override") != 0),
          "the divisor must not be zero");
  const Pool pool = read_pool(op);
  return op.map(pooled_sizes(op, pool), op.input().dtype, [&](const Coords& at) {
    const Expr sum = fold_pool(op, pool, at, Reduction::Sum, 0, &element_alone);
    return is_floating(sum.type()) ? sum / pool_divisor(op, pool, at)
                                   : trunc_divide(sum, pool_divisor(op, pool, at));
  });
}

constexpr Operator kPooling[] = {
    {"max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices "
     "max_pool3d_with_indices",
     "Tensor self, int[] kernel_size, int[] stride=[], int[] padding=0, int[] dilation=1, bool "
     "ceil_mode=False",
     lower_max_pool},
    {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", "Tensor self, int[] output_size",
     lower_max_pool},
    {"avg_pool1d avg_pool2d avg_pool3d",
     "Tensor self, int[] kernel_size, int[] stride=[], int[] padding=0, bool ceil_mode=False, "
     "bool count_include_pad=True, int? divisor_override=None",
     lower_average_pool},
    {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d",
     "Tensor self, int[] output_size", lower_average_pool},
};

}  // namespace

Operators pooling_operators() { return kPooling; }

}  // namespace pumice::ops
