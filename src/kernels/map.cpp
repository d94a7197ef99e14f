// The map kernel: elementwise work, copies, gathers, scatters and small windows.
#include <fmt/format.h>

#include <algorithm>

#include "kernels/access_pattern.h"
#include "kernels/block.h"
#include "kernels/generate.h"

namespace pumice::kernels {
namespace {

/// A part of an axis: the axis is the sum of its digits, each times its step.
struct Digit {
  std::size_t axis;
  std::int64_t step;
  ir::Index extent;
  /// One invocation handles all of it.
  bool in_tile = false;
  /// In the first stored tensor.
  std::int64_t stride = 0;
};

/// The points of a map, ordered so that neighbouring invocations write neighbouring memory.
class Domain {
 public:
  Domain(const Kernel& kernel, const ir::Coords& axes) : kernel_(kernel), axes_(axes) {
    const ir::Store& store = kernel.node().stores[0];
    for (std::size_t axis = 0; axis < axes.size(); ++axis)
      digits_.push_back({axis, 1, ir::extent_of(axes[axis])});
    const auto& blocks = kernel.graph()[store.tensor].layout->blocks;
    for (auto block = blocks.rbegin(); block != blocks.rend(); ++block) {
      for (std::size_t axis = 0; axis < axes.size(); ++axis) {
        if (!axes[axis].is_constant() &&
            ir::identical(store.coords[static_cast<std::size_t>(block->dim)], axes[axis])) {
          digits_.push_back(split_off(axis, block->size));
        }
      }
    }
    std::erase_if(digits_, [](const Digit& digit) { return digit.extent.is(1); });
    for (Digit& digit : digits_) {
      digit.stride = stride_along(kernel.graph(), store.tensor, store.coords, axes[digit.axis], digit.step);
    }
    std::stable_sort(digits_.begin(), digits_.end(), [](const Digit& left, const Digit& right) {
      return (left.stride == 0 ? INT64_MAX : left.stride) > (right.stride == 0 ? INT64_MAX : right.stride);
    });
  }

  /// Gives each invocation `width` elements that are neighbours in the output.
  void vectorise(int width, bool may_wrap) {
    if (digits_.empty() || digits_.back().stride != 1) return;
    for (int tried = width; tried >= std::min(width, 4); tried /= 2) {
      if (ir::divisible(digits_.back().extent, tried)) return tile(digits_.size() - 1, tried);
    }
    if (may_wrap) flat_width_ = width;
  }

  /// Gives each invocation several outputs along the next dimension, whose windows overlap.
  void widen(int count) {
    for (std::size_t i = digits_.size(); i-- > 0 && count > 1;) {
      if (digits_[i].in_tile || digits_[i].axis == digits_.back().axis) continue;
      const std::int64_t extent = kernel_.hint(digits_[i].extent);
      while (count > 1 && (extent + count - 1) / count * count * 5 > extent * 6) count /= 2;
      if (count > 1 && is_outermost_of_axis(i)) tile(i, count);
      return;
    }
  }

  /// Where the input runs along another axis than the output, reads vectors along that too.
  void transpose(const ir::Expr& load) {
    if (flat_width_ > 1 || digits_.empty()) return;
    const auto reads_along = [&](const Digit& digit) {
      return stride_along(kernel_.graph(), load->tensor(), load->indices, axes_[digit.axis], digit.step) == 1;
    };
    const auto found = std::find_if(digits_.begin(), digits_.end(), reads_along);
    if (found == digits_.end() || found->axis == digits_.back().axis || !ir::divisible(found->extent, 4))
      return;
    const auto read = static_cast<std::size_t>(found - digits_.begin());
    tile(read, 4);
    // A subgroup then covers a patch, with whole memory sectors in both directions.
    std::size_t written = digits_.size();
    while (digits_[--written].in_tile) {
    }
    if (written == read || !ir::divisible(digits_[read].extent, 4) ||
        !ir::divisible(digits_[written].extent, 8))
      return;
    digits_.push_back(split_off(read, 4));
    digits_.push_back(split_off(written, 8));
  }

  /// Whether consecutive points are neighbours in the output.
  bool is_dense() const {
    std::int64_t stride = 1;
    return std::all_of(digits_.rbegin(), digits_.rend(), [&](const Digit& digit) {
      return digit.extent.is_constant() &&
             digit.stride == std::exchange(stride, stride * digit.extent.constant_term());
    });
  }

  ir::Index tile_count() const { return ir::ceil_div(ir::product(extents(false)), flat_width_); }

  /// Calls `visit(coords, guard)` for each point of a tile.
  void for_each_point(const ir::Index& tile,
                      FunctionRef<void(const ir::Coords&, const ir::Expr&)> visit) const {
    const ir::Sizes outer_extents = extents(false);
    const ir::Sizes inner_extents = extents(true);
    ir::Coords outer;
    for (std::int64_t point = 0; point < ir::product(inner_extents).constant_term() * flat_width_; ++point) {
      const ir::Index position = tile * flat_width_ + point % flat_width_;
      if (point == 0 || flat_width_ > 1) outer = ir::unflatten(position, outer_extents);
      const ir::Coords inner = ir::unflatten(point / flat_width_, inner_extents);
      ir::Coords coords(axes_.size());
      auto next_outer = outer.begin();
      auto next_inner = inner.begin();
      for (const Digit& digit : digits_) {
        coords[digit.axis] = coords[digit.axis] + *(digit.in_tile ? next_inner++ : next_outer++) * digit.step;
      }
      ir::Expr guard;
      if (flat_width_ == 1) {
        for (std::size_t axis = 0; axis < axes_.size(); ++axis)
          guard = ir::both(guard, coords[axis] < ir::extent_of(axes_[axis]));
      } else if (!ir::divisible(ir::product(outer_extents), flat_width_)) {
        guard = position < ir::product(outer_extents);
      }
      visit(coords, guard);
    }
  }

  int tile_size() const { return static_cast<int>(ir::product(extents(true)).constant_term()) * flat_width_; }

 private:
  /// Divides a digit by `size`, rounding up, and returns the part taken from it.
  Digit split_off(std::size_t number, std::int64_t size) {
    Digit& digit = digits_[number];
    const Digit low = {digit.axis, digit.step, size, false, digit.stride};
    digit.step *= size;
    digit.extent = ir::ceil_div(digit.extent, size);
    return low;
  }

  void tile(std::size_t number, int size) {
    digits_.push_back(split_off(number, size));
    digits_.back().in_tile = true;
    std::rotate(digits_.begin() + static_cast<std::ptrdiff_t>(number) + 1, digits_.end() - 1, digits_.end());
  }

  bool is_outermost_of_axis(std::size_t number) const {
    return std::none_of(digits_.begin(), digits_.end(), [&](const Digit& other) {
      return other.axis == digits_[number].axis && other.step > digits_[number].step;
    });
  }

  ir::Sizes extents(bool in_tile) const {
    ir::Sizes sizes;
    for (const Digit& digit : digits_) {
      if (digit.in_tile == in_tile) sizes.push_back(digit.extent);
    }
    return sizes;
  }

  const Kernel& kernel_;
  ir::Coords axes_;
  std::vector<Digit> digits_;
  /// Above 1, a tile is a run of consecutive points that may wrap around rows of odd length.
  int flat_width_ = 1;
};

/// Longer expressions gain nothing from vectors, and compile slowly.
constexpr int kLongestVectorised = 400;
constexpr std::int64_t kFewPoints = 256;

void choose_tile(const Kernel& kernel, Domain& domain, std::int64_t points) {
  const ir::Graph& graph = kernel.graph();
  const ir::Store& store = kernel.node().stores[0];
  const ir::Layout& layout = *graph[store.tensor].layout;
  if (layout.storage != ir::Storage::Buffer) return domain.vectorise(4, false);

  int length = 0;
  int narrowest = size_of(graph[store.tensor].dtype);
  ir::for_each_node(kernel.node(), [&](const ir::Expr&) { ++length; });
  if (length > kLongestVectorised || (kernel.target().simple_kernels && narrowest >= 4)) return;
  // So few elements take as long as one invocation does.
  if (points <= kFewPoints && !store.value->has_reduce)
    return domain.vectorise(std::max(4 / narrowest, 1), false);
  const ir::Expr load = main_load(graph, store.value);
  if (!load.empty()) narrowest = std::min(narrowest, size_of(graph[load->tensor()].dtype));

  const bool may_wrap =
      layout.blocks.empty() && (ir::identical(store.coords, kernel.node().axes) || domain.is_dense());
  // Larger tiles pay only while enough invocations remain to fill the device.
  const std::int64_t room = points / (std::int64_t{kernel.capabilities().compute_units} * 512);
  const bool window = store.value->has_reduce;
  // The bus is fast only if each store of a subgroup covers whole lines.
  if (graph[store.tensor].role == ir::Role::Output && !window) {
    return domain.vectorise(std::min(kVectorBytes / size_of(graph[store.tensor].dtype), 8), may_wrap);
  }
  const bool wide = narrowest <= 2 && room >= (window ? 32 : 8) && !kernel.capabilities().software;
  domain.vectorise(wide ? 8 : 4, !window && may_wrap);
  if (window) {
    domain.widen(std::min(4, floor_power_of_two(room / domain.tile_size())));
  } else if (!load.empty() && (room >= 1 || graph[load->tensor()].role == ir::Role::Input)) {
    domain.transpose(load);
  }
}

}  // namespace

Dispatch generate_map(Kernel& kernel) {
  const ir::Node& node = kernel.node();
  const auto* scatter = std::get_if<ir::Scatter>(&node.primitive);
  const std::size_t parallel =
      node.axes.size() - static_cast<std::size_t>(scatter != nullptr ? scatter->ordered_axes : 0);
  const ir::Coords axes = ir::slice(node.axes, 0, parallel);
  const ir::Coords ordered = ir::slice(node.axes, parallel, node.axes.size() - parallel);
  Domain domain(kernel, axes);
  choose_tile(kernel, domain, count_points(kernel.graph(), axes));

  Block block(kernel);
  const ir::Index steps = ir::length_of(ordered);
  const ir::Index tile = block.variable("tile", domain.tile_count());
  const ir::Coords step = ir::unflatten(block.variable("step", steps), ir::extents_of(ordered));
  domain.for_each_point(tile, [&](const ir::Coords& coords, const ir::Expr& guard) {
    ir::Rewriter at_point;
    at_point.bind(node.axes, ir::joined({coords, step}));
    for (ir::Store store : node.stores) {
      at_point.apply(store);
      block.store(store, guard);
    }
  });
  kernel.add_function("void compute(int tile, int step)", block.finish());
  kernel.define("TILES", domain.tile_count());
  kernel.define("STEPS", steps);

  const Capabilities& device = kernel.capabilities();
  const int spread = floor_power_of_two(kernel.hint(domain.tile_count()) / device.compute_units);
  const int threads = std::min({kernel.target().workgroup_size.value_or(std::clamp(spread, 64, 256)),
                                device.max_invocations, device.max_workgroup[0]});
  const std::string_view kind = scatter != nullptr                 ? "scatter"
                                : node.stores[0].value->has_reduce ? "window"
                                                                   : "map";
  return kernel.finish(fmt::format("{} x{}", kind, domain.tile_size()), "map.comp",
                       ir::ceil_div(domain.tile_count(), threads), threads);
}

}  // namespace pumice::kernels
