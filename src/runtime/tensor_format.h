#pragma once

// From the formats of the public API to layouts, and the launch shapes that follow from them.

#include "base/function_ref.h"
#include "ir/expr.h"
#include "ir/layout.h"
#include "pumice/capabilities.h"
#include "pumice/custom_node.h"

namespace pumice::runtime {

bool is_packed_int8(MemoryLayout layout);
ir::Storage storage_of(StorageType storage);
std::array<int, 4> axes_of(AxisMap axis_map);
/// Counted from the last dimension.
int packed_dim_of(MemoryLayout layout);

/// Fills in what `requested` leaves open, from `fallback` and then from the sizes. A tensor that cannot be a
/// texture becomes a buffer. `capabilities` is called only for textures.
TensorFormat resolve_format(TensorFormat requested, const TensorFormat& fallback, const ir::Tensor& tensor,
                            FunctionRef<const Capabilities&()> capabilities);

/// `format` must be resolved.
ir::Layout layout_of(const TensorFormat& format, int rank);
/// Whether the device can hold the tensor in this layout at the most that its sizes can be.
bool fits_device(const ir::Layout& layout, const ir::Tensor& tensor,
                 FunctionRef<const Capabilities&()> capabilities);

/// In elements. For a dimension that is split into blocks, the step from one block to the next.
ir::Sizes strides_of(const ir::Layout& layout, const ir::Sizes& sizes);
/// One invocation for each element of a buffer, or texel of a texture.
std::array<ir::Index, 3> grid_of(const ir::Layout& layout, const ir::Sizes& sizes);
/// The extent that the tensor has, or would have, as a texture.
std::array<ir::Index, 3> logical_limits_of(TensorFormat format, const ir::Sizes& sizes);

WorkgroupSize suggest_local_size(const WorkgroupSize& global_size);

}  // namespace pumice::runtime
