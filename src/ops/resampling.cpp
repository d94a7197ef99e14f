// Interpolation to a new size, and sampling at the points of a grid.
#include <cmath>

#include "ops/math.h"
#include "ops/table.h"
#include "ops/window.h"

namespace pumice::ops {
namespace {

enum class Filter : std::uint8_t { Linear, Nearest, Cubic };

/// One input position along one dimension, and its share of an output.
struct Tap {
  Index position;
  Expr weight = 1.0;
  Expr present = true;
};

using Taps = std::vector<Tap>;

/// The sum over every combination of taps, one for each dimension that `at` still lacks.
Expr blend(const Tensor& x, const Coords& at, std::span<const Taps> dims) {
  if (dims.empty()) return x(at);
  Expr sum = 0;
  for (const Tap& tap : dims[0]) {
    const Expr inner = blend(x, join({at, {tap.position}}), dims.subspan(1));
    sum = sum + select(tap.present, literal(tap.weight) == 1 ? inner : inner * tap.weight, 0);
  }
  return sum;
}

/// The position nearest to a whole number that may be out of range, or not a number.
Index nearest_position(const Expr& whole, const Index& size) {
  const Expr bounded = cast(clamp(whole, 0.0, Expr(size)), DType::Int32);
  return ir::checked_index(clamp(bounded, 0, Expr(size - 1)), size);
}

/// Keys' cubic convolution kernel at a distance of at most 2.
Expr cubic_near(const Expr& distance, double a) {
  return (distance * (a + 2) - (a + 3)) * distance * distance + 1.0;
}
Expr cubic_far(const Expr& distance, double a) {
  return (((distance - 5.0) * distance + 8.0) * distance - 4.0) * a;
}

/// The taps around a real position. `locate` makes a tap of a whole position and its weight.
Taps taps_around(Filter filter, const Expr& position, FunctionRef<Tap(const Expr&, const Expr&)> locate) {
  if (filter == Filter::Nearest) return {locate(round_to_even(position), 1.0)};
  const Expr base = floor(position);
  const Expr t = position - base;
  if (filter == Filter::Linear) return {locate(base, 1.0 - t), locate(base + 1.0, t)};
  constexpr double kSharpness = -0.75;
  return {locate(base - 1.0, cubic_far(t + 1.0, kSharpness)), locate(base, cubic_near(t, kSharpness)),
          locate(base + 1.0, cubic_near(1.0 - t, kSharpness)),
          locate(base + 2.0, cubic_far(2.0 - t, kSharpness))};
}

// Interpolation

struct ResizedDim {
  Index input;
  Index output;
  std::optional<double> factor;
};

Index scaled_size(Context& op, const Index& size, double factor) {
  require(factor > 0 && factor < 0x1p31, "the scale factor {} is invalid", factor);
  // Factors such as 2, 1.5 and 0.25 keep the size symbolic.
  constexpr int kDenominator = 64;
  const double numerator = factor * kDenominator;
  if (numerator == std::trunc(numerator)) return size * static_cast<std::int64_t>(numerator) / kDenominator;
  return static_cast<std::int64_t>(static_cast<double>(op.specialise(size)) * factor);
}

std::vector<ResizedDim> read_resize(Context& op) {
  const int rank = op.spatial_rank();
  require_rank(op.input(), rank + 2, rank + 2, "the input");
  require(op.has("output_size") != op.has("scale_factors"), "needs either output_size or scale_factors");
  const Values factors = op.has("scale_factors")   ? std::get<Values>(op.value("scale_factors"))
                         : op.schema().back().list ? Values(rank)
                                                   : Values(op.values().end() - rank, op.values().end());
  require(std::ssize(factors) == rank, "needs {} scale factors, but has {}", rank, factors.size());
  std::vector<ResizedDim> dims;
  for (int dim = 0; dim < rank; ++dim) {
    const Index& size = op.input().sizes[dim + 2];
    const auto* factor = std::get_if<double>(&factors[dim]);
    dims.push_back(
        {size,
         op.has("output_size") ? spatial_sizes(op, "output_size", rank)[dim] : scaled_size(op, size, *factor),
         factor != nullptr && *factor > 0 ? std::optional(*factor) : std::nullopt});
    require(op.holds(size > 0) && op.holds(dims[dim].output > 0),
            "the input and output sizes must be positive");
  }
  return dims;
}

/// Input positions for each output position.
Expr resize_ratio(Context& op, const ResizedDim& dim) {
  const DType type = ir::register_type(to_floating(op.input().dtype));
  const bool corners = op.flag("align_corners");
  if (dim.factor && !corners) return cast(1 / *dim.factor, type);
  const Index from = corners ? dim.input - 1 : dim.input;
  const Index to = corners ? max(dim.output - 1, 1) : dim.output;
  if (!from.is_constant() || !to.is_constant()) return divide(cast(Expr(from), type), cast(Expr(to), type));
  return cast(static_cast<double>(from.constant_term()) / static_cast<double>(to.constant_term()), type);
}

Index nearest_source(Context& op, const ResizedDim& dim, const Index& output) {
  const std::int64_t times = op.hint(dim.output) / op.hint(dim.input);
  if (identical(dim.output, dim.input * times) && dim.factor.value_or(times) == static_cast<double>(times)) {
    return output / times;
  }
  return nearest_position(floor((Expr(output) + (op.is_named("exact") ? 0.5 : 0.0)) * resize_ratio(op, dim)),
                          dim.input);
}

Taps resize_taps(Context& op, const ResizedDim& dim, const Index& output) {
  if (op.is_named("nearest")) return {{nearest_source(op, dim, output)}};
  const Filter filter = op.is_named("cubic") ? Filter::Cubic : Filter::Linear;
  if (filter == Filter::Linear && op.holds(dim.input == dim.output)) return {{output}};
  const Expr ratio = resize_ratio(op, dim);
  Expr position = op.flag("align_corners") ? ratio * Expr(output) : ratio * (Expr(output) + 0.5) - 0.5;
  if (filter == Filter::Linear) position = maximum(position, 0.0);
  return taps_around(filter, position, [&](const Expr& whole, const Expr& weight) {
    return Tap{nearest_position(whole, dim.input), weight};
  });
}

/// Images of bytes are rounded and saturated.
Expr as_pixel(const Expr& value, DType dtype) {
  return dtype == DType::UInt8 && is_floating(value.type()) ? clamp(floor(value + 0.5), 0.0, 255.0) : value;
}

Value lower_resize_image(Context& op) {
  const Tensor& x = op.input();
  const std::vector<ResizedDim> dims = read_resize(op);
  Sizes sizes = head(x.sizes, 2);
  for (const ResizedDim& dim : dims) sizes.push_back(dim.output);
  return op.map(sizes, x.dtype, [&](const Coords& at) {
    std::vector<Taps> taps;
    for (std::size_t dim = 0; dim < dims.size(); ++dim)
      taps.push_back(resize_taps(op, dims[dim], at[dim + 2]));
    return as_pixel(blend(x, head(at, 2), taps), x.dtype);
  });
}

/// When shrinking, the filter widens so that it takes in every input.
Tensor resized_with_antialias(Context& op, const Tensor& x, int axis, const ResizedDim& dim) {
  if (op.holds(dim.input == dim.output)) return x;
  const bool cubic = op.is_named("cubic");
  const int radius = cubic ? 2 : 1;
  const Index reach = ceil_div(dim.input, max(dim.output - (op.flag("align_corners") ? 1 : 0), 1)) * radius;
  const Expr ratio =
      op.flag("align_corners") && op.holds(dim.output == 1) ? Expr(0.0) : resize_ratio(op, dim);
  return op.map(replaced(x.sizes, axis, dim.output), x.dtype, [&](const Coords& at) {
    const Expr width = maximum(ratio, 1.0);
    const Expr centre = ratio * (Expr(at[axis]) + 0.5);
    const auto weighted_sum = [&](bool of_elements) {
      return op.reduce(Reduction::Sum, {min(reach * 2 + 1, dim.input)}, [&](const Coords& tap) {
        const Expr whole = maximum(floor(centre - width * radius + 0.5), 0.0) + Expr(tap[0]);
        const Expr distance = absolute((whole - centre + 0.5) / width);
        const Expr weight =
            cubic ? select(distance < 1.0, cubic_near(distance, -0.5), cubic_far(distance, -0.5))
                  : 1.0 - distance;
        const Expr term =
            of_elements ? weight * x(replaced(at, axis, nearest_position(whole, dim.input))) : weight;
        return select((distance < radius) & (whole < Expr(dim.input)), term, 0.0);
      });
    };
    const Expr total = weighted_sum(false);
    return as_pixel(select(total == 0.0, 0.0, weighted_sum(true) / total), x.dtype);
  });
}

Value lower_resize_with_antialias(Context& op) {
  const std::vector<ResizedDim> dims = read_resize(op);
  return resized_with_antialias(op, resized_with_antialias(op, op.input(), 3, dims[1]), 2, dims[0]);
}

// Grid sampling

enum class Border : std::uint8_t { Zeros, Clamp, Reflect };

Expr inside_border(Border border, bool corners, const Expr& position, const Index& size) {
  if (border == Border::Zeros) return position;
  if (border == Border::Clamp) return clamp(position, 0.0, Expr(size - 1));
  const double low = corners ? 0 : -0.5;
  const Expr span = cast(Expr(corners ? max(size - 1, 1) : size), position.type());
  const Expr phase = trunc_remainder(absolute(position - low), span * 2.0);
  return clamp(span - absolute(phase - span) + low, 0.0, Expr(size - 1));
}

Value lower_grid_sampler(Context& op) {
  const Tensor& x = op.input();
  const Tensor& grid = op.tensor("grid");
  require_rank(x, 4, 5, "the input");
  require_rank(grid, x.rank(), x.rank(), "the grid");
  require_floating(x);
  require_floating(grid, "the grid");
  const int rank = x.rank() - 2;
  const Sizes points = after(before_last(grid.sizes, 1), 1);
  require_sizes(op, grid, join({{x.sizes[0]}, points, {rank}}), "the grid");
  require(!is_empty(op, after(x.sizes, 2)), "the input's spatial dimensions must not be empty");
  for (const char* mode : {"interpolation_mode", "padding_mode"}) {
    require(op.integer(mode) >= 0 && op.integer(mode) <= 2, "{} {} is unknown", mode, op.integer(mode));
  }
  const auto filter = static_cast<Filter>(op.integer("interpolation_mode"));
  const auto border = static_cast<Border>(op.integer("padding_mode"));
  const bool corners = op.flag("align_corners");
  return op.map(join({head(x.sizes, 2), points}), x.dtype, [&](const Coords& at) {
    std::vector<Taps> taps;
    for (int dim = 0; dim < rank; ++dim) {
      const Index& size = x.sizes[dim + 2];
      const Expr shifted = grid(join({{at[0]}, after(at, 2), {rank - 1 - dim}})) + 1.0;
      const Expr position = corners ? shifted * 0.5 * Expr(size - 1) : shifted * (Expr(size) * 0.5) - 0.5;
      // The cubic filter applies the border to each tap, and the others to the position.
      const bool each_tap = filter == Filter::Cubic;
      const auto locate = [&](const Expr& whole, const Expr& weight) {
        const Expr placed = each_tap ? inside_border(border, corners, whole, size) : whole;
        return Tap{nearest_position(placed, size), weight, (placed >= 0.0) & (placed < Expr(size))};
      };
      taps.push_back(
          taps_around(filter, each_tap ? position : inside_border(border, corners, position, size), locate));
    }
    return blend(x, head(at, 2), taps);
  });
}

constexpr std::string_view kSmoothResize =
    "Tensor input, int[]? output_size, bool align_corners, float[]? scale_factors";
constexpr std::string_view kSmoothResize2d =
    "Tensor self, int[] output_size, bool align_corners, float? scales_h=None, float? scales_w=None";

constexpr Operator kResampling[] = {
    {"upsample_nearest1d.vec upsample_nearest2d.vec upsample_nearest3d.vec _upsample_nearest_exact1d.vec "
     "_upsample_nearest_exact2d.vec _upsample_nearest_exact3d.vec",
     "Tensor input, int[]? output_size, float[]? scale_factors", lower_resize_image},
    {"upsample_nearest1d _upsample_nearest_exact1d", "Tensor self, int[] output_size, float? scales=None",
     lower_resize_image},
    {"upsample_nearest2d _upsample_nearest_exact2d",
     "Tensor self, int[] output_size, float? scales_h=None, float? scales_w=None", lower_resize_image},
    {"upsample_nearest3d _upsample_nearest_exact3d",
     "Tensor self, int[] output_size, float? scales_d=None, float? scales_h=None, float? scales_w=None",
     lower_resize_image},
    {"upsample_linear1d.vec upsample_bilinear2d.vec upsample_trilinear3d.vec upsample_bicubic2d.vec",
     kSmoothResize, lower_resize_image},
    {"upsample_linear1d", "Tensor self, int[] output_size, bool align_corners, float? scales=None",
     lower_resize_image},
    {"upsample_bilinear2d upsample_bicubic2d", kSmoothResize2d, lower_resize_image},
    {"upsample_trilinear3d",
     "Tensor self, int[] output_size, bool align_corners, float? scales_d=None, float? scales_h=None, float? "
     "scales_w=None",
     lower_resize_image},
    {"_upsample_bilinear2d_aa.vec _upsample_bicubic2d_aa.vec", kSmoothResize, lower_resize_with_antialias},
    {"_upsample_bilinear2d_aa _upsample_bicubic2d_aa", kSmoothResize2d, lower_resize_with_antialias},
    {"grid_sampler grid_sampler_2d grid_sampler_3d",
     "Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners",
     lower_grid_sampler},
};

}  // namespace

Operators resampling_operators() { return kResampling; }

}  // namespace pumice::ops
