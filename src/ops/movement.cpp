// Operators that join, pad, repeat or rearrange elements.
#include <algorithm>

#include "ops/layers.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

Tensor concatenated(Context& op, std::vector<Tensor> parts, std::int64_t given_dim) {
  require(!parts.empty(), "needs at least one tensor");
  const DType dtype = result_type(Values(parts.begin(), parts.end()));
  // PyTorch lets a tensor of sizes (0) stand beside any others.
  std::erase_if(parts, [&](const Tensor& part) { return part.rank() == 1 && op.holds(part.sizes[0] == 0); });
  if (parts.empty()) return filled(op, {0}, dtype, false);
  const Sizes sizes = parts[0].sizes;
  const int dim = wrap_dim(given_dim, parts[0].rank());
  require_rank(parts[0], 1, ir::kMaxRank + 1, "each tensor");
  for (Tensor& part : parts) {
    require_rank(part, std::ssize(sizes), std::ssize(sizes), "each tensor");
    require_sizes(op, part, replaced(sizes, dim, part.sizes[dim]), "each tensor");
    part = convert(op, part, dtype);
  }
  return op.builder().concatenate(parts, dim);
}

Value lower_cat(Context& op) { return concatenated(op, op.tensors("tensors"), op.integer("dim")); }

Value lower_stack(Context& op) {
  std::vector<Tensor> parts = op.tensors("tensors");
  for (Tensor& part : parts) part = unsqueezed(op, part, op.dim("dim", part.rank() + 1));
  return concatenated(op, parts, op.integer("dim"));
}

/// Where the element at `position`, which may lie outside, comes from.
Index padded_source(std::string_view mode, const Index& position, const Index& size, const Index& before,
                    const Index& behind) {
  if (mode == "replicate") return clamped(position, 0, size - 1);
  if (mode == "circular") {
    // Negative padding crops first, and what is left wraps around.
    const Index cropped = max(-before, 0);
    const Index period = max(size - cropped + min(behind, 0), 1);
    return min(cropped + (position - cropped + period) % period, size - 1);
  }
  if (mode == "reflect") return min(max(position, -position), (size - 1) * 2 - position);
  return position;
}

Tensor padded(Context& op, const Sizes& amounts, std::string_view mode, const Expr& fill) {
  const Tensor& x = op.input();
  require(amounts.size() % 2 == 0 && std::ssize(amounts) <= 2 * x.rank(),
          "{} padding values are not two for each of up to {} dimensions", amounts.size(), x.rank());
  const int count = static_cast<int>(amounts.size() / 2);
  Sizes sizes = x.sizes;
  for (int back = 0; back < count; ++back) {
    Index& size = sizes[x.rank() - 1 - back];
    for (const Index& amount : {amounts[2 * back], amounts[2 * back + 1]}) {
      const Index most = mode == "reflect" ? size - 1 : mode == "circular" ? size : Index(1 << 30);
      require(op.holds(amount <= most) && op.holds(amount >= -(1 << 30)) &&
                  (mode == "constant" || op.holds(size > 0)),
              "{} padding of {} does not suit a dimension of size {}", mode, op.hint(amount), op.hint(size));
    }
    size = size + amounts[2 * back] + amounts[2 * back + 1];
  }
  return op.map(sizes, x.dtype, [&](const Coords& at) {
    Coords source = at;
    for (int back = 0; back < count; ++back) {
      const int dim = x.rank() - 1 - back;
      source[dim] = padded_source(mode, at[dim] - amounts[2 * back], x.sizes[dim], amounts[2 * back],
                                  amounts[2 * back + 1]);
    }
    if (mode != "constant") return x(source);
    return branch(within(tail(source, count), tail(x.sizes, count)), x(source), cast(fill, x.dtype));
  });
}

Value lower_pad(Context& op) {
  const std::string_view mode = op.has("mode") ? op.text("mode") : "constant";
  require(mode == "constant" || mode == "reflect" || mode == "replicate" || mode == "circular",
          "mode '{}' is unknown", mode);
  return padded(op, op.indices("pad"), mode, op.has("value") ? element_of(op, op.value("value")) : Expr(0));
}

Value lower_edge_pad(Context& op) {
  Sizes amounts = op.indices("padding");
  if (amounts.size() == 1) amounts.resize(2 * op.spatial_rank(), Index(amounts[0]));
  return padded(op, amounts, op.is_named("reflection") ? "reflect" : "replicate", {});
}

Value lower_flip(Context& op) {
  const Tensor& x = op.input();
  const std::vector<bool> flipped = dim_set(op.integers("dims"), x.rank());
  return op.map(x.sizes, x.dtype, [&](Coords at) {
    for (int dim = 0; dim < x.rank(); ++dim) {
      if (flipped[dim]) at[dim] = x.sizes[dim] - 1 - at[dim];
    }
    return x(at);
  });
}

Value lower_roll(Context& op) {
  std::vector<std::int64_t> dims = op.integers("dims");
  const Tensor x = dims.empty() ? flattened(op, op.input()) : at_least_1d(op, op.input());
  if (dims.empty()) dims = {0};
  const Sizes shifts = op.indices("shifts");
  require(shifts.size() == dims.size(), "has {} shifts for {} dimensions", shifts.size(), dims.size());
  const Tensor rolled = op.map(x.sizes, x.dtype, [&](Coords at) {
    for (std::size_t i = 0; i < dims.size(); ++i) {
      const int dim = wrap_dim(dims[i], x.rank());
      at[dim] = (at[dim] + -shifts[i] % x.sizes[dim]) % x.sizes[dim];
    }
    return x(at);
  });
  return op.reshape(rolled, op.input().sizes);
}

Value lower_repeat(Context& op) {
  const Tensor& x = op.input();
  Sizes sizes = op.indices(op.schema()[1].name);
  while (op.name() == "tile" && std::ssize(sizes) < x.rank()) sizes = inserted(sizes, 0, 1);
  require(std::ssize(sizes) >= x.rank(), "has {} repeats for rank {}", sizes.size(), x.rank());
  const int added = static_cast<int>(sizes.size()) - x.rank();
  for (int dim = 0; dim < x.rank(); ++dim) sizes[added + dim] = sizes[added + dim] * x.sizes[dim];
  return op.map(sizes, x.dtype, [&](const Coords& at) {
    Coords source = after(at, added);
    for (int dim = 0; dim < x.rank(); ++dim) source[dim] = source[dim] % x.sizes[dim];
    return x(source);
  });
}

Value lower_repeat_interleave(Context& op) {
  const Tensor x = op.has("dim") ? at_least_1d(op, op.input()) : flattened(op, op.input());
  const int dim = op.has("dim") ? op.dim("dim", x.rank()) : 0;
  const Index repeats = op.index("repeats");
  return op.map(replaced(x.sizes, dim, x.sizes[dim] * repeats), x.dtype,
                [&](const Coords& at) { return x(replaced(at, dim, at[dim] / repeats)); });
}

Value lower_triangle(Context& op) {
  const Tensor& x = op.input();
  require_rank(x, 2, ir::kMaxRank, "the input");
  const Index diagonal = clamped(saturated(op.index("diagonal")), -x.sizes[x.rank() - 2], x.sizes.back());
  return op.map(x.sizes, x.dtype, [&](const Coords& at) {
    const Index offset = at.back() - at[x.rank() - 2];
    return select(op.name() == "tril" ? offset <= diagonal : offset >= diagonal, x(at), false);
  });
}

Value lower_pixel_shuffle(Context& op) { return pixel_shuffle(op, op.input()); }

Value lower_pixel_unshuffle(Context& op) {
  const Tensor& x = op.input();
  require_rank(x, 3, ir::kMaxRank, "the input");
  const std::int64_t factor = op.per_dimension("downscale_factor", 1, 1)[0];
  const Sizes image = tail(x.sizes, 3);
  require(op.holds(image[1] % factor == 0) && op.holds(image[2] % factor == 0),
          "the height and width must be multiples of {}", factor);
  const Sizes sizes = {image[0] * factor * factor, image[1] / factor, image[2] / factor};
  return op.map(join({before_last(x.sizes, 3), sizes}), x.dtype, [&](const Coords& at) {
    const Coords pixel = tail(at, 3);
    const Coords channel = ir::unflatten(pixel[0], {image[0], factor, factor});
    return x(join(
        {before_last(at, 3), {channel[0], pixel[1] * factor + channel[1], pixel[2] * factor + channel[2]}}));
  });
}

Value lower_channel_shuffle(Context& op) {
  const Tensor& x = op.input();
  require_rank(x, 3, ir::kMaxRank, "the input");
  const std::int64_t groups = op.per_dimension("groups", 1, 1)[0];
  require(op.holds(x.sizes[1] % groups == 0), "the channels must be a multiple of {}", groups);
  return op.map(x.sizes, x.dtype, [&](const Coords& at) {
    return x(replaced(at, 1, at[1] % groups * (x.sizes[1] / groups) + at[1] / groups));
  });
}

Value lower_im2col(Context& op) {
  const Tensor& x = op.input();
  require_rank(x, 3, 4, "the input");
  const Window window = read_window(op, to_sizes(op.per_dimension("kernel_size", 2, 1)));
  const Sizes plane = tail(x.sizes, 2);
  const Sizes blocks = window.output_sizes(op, plane);
  const Sizes patch = join({{x.sizes[x.rank() - 3]}, window.kernel});
  return op.map(join({before_last(x.sizes, 3), {ir::product(patch), ir::product(blocks)}}), x.dtype,
                [&](const Coords& at) {
                  const Coords row = ir::unflatten(at[x.rank() - 3], patch);
                  const Coords source = window.source(ir::unflatten(at.back(), blocks), after(row, 1));
                  return branch(within(source, plane), x(join({before_last(at, 2), {row[0]}, source})),
                                false);
                });
}

Value lower_col2im(Context& op) {
  const Tensor& x = op.input();
  require_rank(x, 2, 3, "the input");
  const Window window = read_window(op, to_sizes(op.per_dimension("kernel_size", 2, 1)));
  const Sizes plane = spatial_sizes(op, "output_size", 2);
  const Sizes blocks = window.output_sizes(op, plane);
  const Index channels = x.sizes[x.rank() - 2] / ir::product(window.kernel);
  const Sizes patch = join({{channels}, window.kernel});
  require_sizes(op, x, join({before_last(x.sizes, 2), {ir::product(patch), ir::product(blocks)}}),
                "the input");
  return op.map(join({before_last(x.sizes, 2), {channels}, plane}), x.dtype, [&](const Coords& at) {
    return op.reduce(Reduction::Sum, window.kernel, [&](const Coords& tap) {
      Coords block;
      Expr reaches = true;
      for (int dim = 0; dim < 2; ++dim) {
        const Index start = tail(at, 2)[dim] + window.padding[dim] - tap[dim] * window.dilation[dim];
        block.push_back(start / window.stride[dim]);
        reaches = reaches & (start % window.stride[dim] == 0);
      }
      const Index row = ir::flatten(join({{at[x.rank() - 2]}, tap}), patch);
      return branch(reaches & within(block, blocks),
                    x(join({before_last(at, 3), {row, ir::flatten(block, blocks)}})), false);
    });
  });
}

constexpr Operator kMovement[] = {
    {"cat concat concatenate", "Tensor[] tensors, int dim=0", lower_cat},
    {"stack", "Tensor[] tensors, int dim=0", lower_stack},
    {"constant_pad_nd", "Tensor self, int[] pad, Scalar value=0", lower_pad},
    {"pad", "Tensor self, int[] pad, str mode='constant', float? value=None", lower_pad},
    {"reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d "
     "replication_pad3d",
     "Tensor self, int[] padding", lower_edge_pad},
    {"flip", "Tensor self, int[] dims", lower_flip},
    {"roll", "Tensor self, int[] shifts, int[] dims=[]", lower_roll},
    {"repeat", "Tensor self, int[] repeats", lower_repeat},
    {"tile", "Tensor self, int[] dims", lower_repeat},
    {"repeat_interleave.self_int", "Tensor self, int repeats, int? dim=None, int? output_size=None",
     lower_repeat_interleave},
    {"tril triu", "Tensor self, int diagonal=0", lower_triangle},
    {"pixel_shuffle", "Tensor self, int upscale_factor", lower_pixel_shuffle},
    {"pixel_unshuffle", "Tensor self, int downscale_factor", lower_pixel_unshuffle},
    {"channel_shuffle", "Tensor self, int groups", lower_channel_shuffle},
    {"im2col", "Tensor self, int[] kernel_size, int[] dilation, int[] padding, int[] stride", lower_im2col},
    {"col2im",
     "Tensor self, int[] output_size, int[] kernel_size, int[] dilation, int[] padding, int[] stride",
     lower_col2im},
};

}  // namespace

Tensor pixel_shuffle(Context& op, const Tensor& x) {
  require_rank(x, 3, ir::kMaxRank, "the input");
  const std::int64_t factor = op.per_dimension("upscale_factor", 1, 1)[0];
  const Sizes image = tail(x.sizes, 3);
  require(op.holds(image[0] % (factor * factor) == 0), "the channels must be a multiple of {}",
          factor * factor);
  const Sizes sizes = {image[0] / (factor * factor), image[1] * factor, image[2] * factor};
  return op.map(join({before_last(x.sizes, 3), sizes}), x.dtype, [&](const Coords& at) {
    const Coords pixel = tail(at, 3);
    const Index channel = (pixel[0] * factor + pixel[1] % factor) * factor + pixel[2] % factor;
    return x(join({before_last(at, 3), {channel, pixel[1] / factor, pixel[2] / factor}}));
  });
}

Operators movement_operators() { return kMovement; }

}  // namespace pumice::ops
