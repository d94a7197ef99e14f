#include "kernels/dispatch.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace pumice::kernels {

std::string parameter_name(std::size_t number) {
  return fmt::format("parameters[{}][{}]", number / 4, number % 4);
}

std::int64_t piece_bytes(const Capabilities& capabilities) {
  const std::int64_t limit =
      std::min({capabilities.max_binding_bytes, capabilities.max_allocation_bytes, std::int64_t{1} << 31});
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(limit)));
}

std::int64_t buffer_bytes(const ir::TensorInfo& tensor) {
  const ir::Index bytes = tensor.layout->element_count(tensor.bounds) * size_of(tensor.dtype);
  return ir::ceil_div(bytes, kVectorBytes).constant_term() * kVectorBytes;
}

std::optional<DType> texel_type(DType dtype) {
  if (dtype == DType::Float32 || dtype == DType::Float16) return dtype;
  return dtype <= DType::Int32 ? std::optional(DType::Int32) : std::nullopt;
}

bool fits_texture(const ir::Layout& layout, const ir::Sizes& bounds, DType dtype,
                  const Capabilities& capabilities) {
  const int limit =
      layout.storage == ir::Storage::Texture2D ? capabilities.max_image_2d : capabilities.max_image_3d;
  const std::array<ir::Index, 3> extent = layout.image_extent(bounds);
  return texel_type(dtype) && std::all_of(extent.begin(), extent.end(), [&](const ir::Index& size) {
           return size.range().high > 0 && size.range().high <= limit;
         });
}

}  // namespace pumice::kernels
