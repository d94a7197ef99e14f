#include "runtime/tensor_format.h"

#include <algorithm>

#include "base/fail.h"
#include "kernels/dispatch.h"

namespace pumice::runtime {
namespace {

constexpr std::uint32_t kSuggestedInvocations = 64;

/// The dimensions that a layout names must exist.
int least_rank(MemoryLayout layout) {
  if (layout == MemoryLayout::PackedInt8_4H4W) return 2;
  return layout == MemoryLayout::WidthPacked ? 0 : packed_dim_of(layout) + 1;
}

void move_innermost(ir::Layout& layout, int dim) {
  std::erase(layout.order, dim);
  layout.order.push_back(dim);
}

ir::Layout buffer_layout(MemoryLayout packing, int rank) {
  const int width = rank - 1;
  const int height = rank - 2;
  const int channels = rank - 3;
  ir::Layout layout = ir::Layout::contiguous(rank);
  if (rank > 0) move_innermost(layout, width - packed_dim_of(packing));
  if (packing == MemoryLayout::PackedInt8_4C1W) move_innermost(layout, width);
  if (packing == MemoryLayout::PackedInt8_4W4C) layout.blocks.push_back({width, 4});
  if (packing == MemoryLayout::PackedInt8_4H4W) layout.blocks.push_back({height, 4});
  if (is_packed_int8(packing)) layout.blocks.push_back({packed_dim_of(packing) == 0 ? width : channels, 4});
  return layout;
}

}  // namespace

bool is_packed_int8(MemoryLayout layout) { return layout >= MemoryLayout::PackedInt8_4W; }

ir::Storage storage_of(StorageType storage) {
  if (storage == StorageType::Texture3D) return ir::Storage::Texture3D;
  return storage == StorageType::Texture2D ? ir::Storage::Texture2D : ir::Storage::Buffer;
}

std::array<int, 4> axes_of(AxisMap axis_map) {
  return axis_map == AxisMap::ChannelsWidthHeight ? std::array{1, 2, 0, 2} : ir::Layout().axis_map;
}

int packed_dim_of(MemoryLayout layout) {
  switch (layout) {
    case MemoryLayout::HeightPacked: return 1;
    case MemoryLayout::ChannelsPacked:
    case MemoryLayout::PackedInt8_4C:
    case MemoryLayout::PackedInt8_4C1W:
    case MemoryLayout::PackedInt8_4W4C: return 2;
    default: return 0;
  }
}

TensorFormat resolve_format(TensorFormat requested, const TensorFormat& fallback, const ir::Tensor& tensor,
                            FunctionRef<const Capabilities&()> capabilities) {
  TensorFormat format = requested;
  const int rank = tensor.rank();
  if (is_packed_int8(format.layout)) {
    require(tensor.dtype == DType::Int8 || tensor.dtype == DType::UInt8,
            "a packed int8 layout cannot hold {}", name_of(tensor.dtype));
    require(rank >= least_rank(format.layout),
            "this packed int8 layout needs {} dimensions, and the tensor has {}", least_rank(format.layout),
            rank);
    return {StorageType::Buffer, format.layout};
  }
  if (format.storage == StorageType::Automatic) {
    format.storage = fallback.storage == StorageType::Automatic ? StorageType::Buffer : fallback.storage;
    if (format.axis_map == AxisMap::WidthHeightChannels) format.axis_map = fallback.axis_map;
  }
  if (format.layout == MemoryLayout::Automatic) format.layout = fallback.layout;
  const bool open_layout = format.layout == MemoryLayout::Automatic;
  if (open_layout) {
    const bool has_channels = rank >= 3 && !tensor.sizes[static_cast<std::size_t>(rank - 3)].is(1);
    const bool texture = format.storage != StorageType::Buffer;
    format.layout = texture && has_channels ? MemoryLayout::ChannelsPacked : MemoryLayout::WidthPacked;
  }
  if (rank < least_rank(format.layout)) format.layout = MemoryLayout::WidthPacked;
  if (format.storage != StorageType::Buffer && fits_device(layout_of(format, rank), tensor, capabilities)) {
    return format;
  }
  return {StorageType::Buffer, open_layout ? MemoryLayout::WidthPacked : format.layout};
}

ir::Layout layout_of(const TensorFormat& format, int rank) {
  if (format.storage == StorageType::Buffer) return buffer_layout(format.layout, rank);
  ir::Layout layout = ir::Layout::contiguous(rank);
  if (rank > 0) layout = ir::Layout::packed(rank, rank - 1 - packed_dim_of(format.layout));
  layout.storage = storage_of(format.storage);
  layout.axis_map = axes_of(format.axis_map);
  return layout;
}

bool fits_device(const ir::Layout& layout, const ir::Tensor& tensor,
                 FunctionRef<const Capabilities&()> capabilities) {
  if (layout.storage == ir::Storage::Buffer) return true;
  ir::Sizes bounds;
  for (const ir::Index& size : tensor.sizes) bounds.emplace_back(size.range().high);
  return kernels::fits_texture(layout, bounds, tensor.dtype, capabilities());
}

ir::Sizes strides_of(const ir::Layout& layout, const ir::Sizes& sizes) {
  ir::Sizes counts = sizes;
  ir::Index stride = 1;
  for (const ir::Layout::Block& block : layout.blocks) {
    ir::Index& count = counts[static_cast<std::size_t>(block.dim)];
    count = ir::ceil_div(count, block.size);
    stride = stride * block.size;
  }
  ir::Sizes strides(sizes.size());
  for (std::size_t position = layout.order.size(); position-- > 0;) {
    const auto dim = static_cast<std::size_t>(layout.order[position]);
    strides[dim] = stride;
    stride = stride * counts[dim];
  }
  return strides;
}

std::array<ir::Index, 3> grid_of(const ir::Layout& layout, const ir::Sizes& sizes) {
  if (layout.storage != ir::Storage::Buffer) return layout.image_extent(sizes);
  return {layout.element_count(sizes), 1, 1};
}

std::array<ir::Index, 3> logical_limits_of(TensorFormat format, const ir::Sizes& sizes) {
  if (format.storage == StorageType::Buffer) format.storage = StorageType::Texture3D;
  return layout_of(format, static_cast<int>(sizes.size())).image_extent(sizes);
}

WorkgroupSize suggest_local_size(const WorkgroupSize& global_size) {
  // The fewest workgroups waste the fewest lanes. Ties go to the widest, whose accesses coalesce best.
  WorkgroupSize best{};
  double fewest = std::numeric_limits<double>::infinity();
  for (std::uint32_t x = kSuggestedInvocations; x > 0; x /= 2) {
    for (std::uint32_t y = kSuggestedInvocations / x; y > 0; y /= 2) {
      const WorkgroupSize local = {x, y, kSuggestedInvocations / x / y};
      double groups = 1;
      for (std::size_t axis = 0; axis < 3; ++axis) {
        const std::uint32_t along_axis = (std::max(global_size[axis], 1U) - 1) / local[axis] + 1;
        groups *= along_axis;
      }
      if (groups < fewest) {
        fewest = groups;
        best = local;
      }
    }
  }
  return best;
}

}  // namespace pumice::runtime
