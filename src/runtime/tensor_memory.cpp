#include "runtime/tensor_memory.h"

#include <algorithm>

namespace pumice::runtime {

std::int64_t TensorMemory::bytes() const {
  std::int64_t total = image ? image.size() : 0;
  for (const gpu::Buffer& piece : pieces) total += piece.size();
  return total;
}

std::int64_t bytes_of(const passes::Placement& placement, DType dtype) {
  const auto& [width, height, depth] = placement.image_extent;
  std::int64_t total =
      width == 0 ? 0 : width * height * depth * 4 * size_of(kernels::texel_type(dtype).value_or(dtype));
  for (const passes::Placement::Piece& piece : placement.pieces) total += piece.bytes;
  return total;
}

std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

gpu::Buffer Allocator::buffer(std::int64_t bytes, gpu::Memory memory) {
  gpu::Buffer buffer(device_, bytes, memory);
  ++count_;
  return buffer;
}

SharedMemory Allocator::pieces(std::int64_t bytes) {
  const auto memory = std::make_shared<TensorMemory>();
  const std::int64_t piece_bytes = kernels::piece_bytes(device_.capabilities());
  for (std::int64_t left = round_up(bytes, 16); left > 0; left -= piece_bytes) {
    memory->pieces.push_back(buffer(std::min(left, piece_bytes)));
  }
  return memory;
}

SharedMemory Allocator::tensor(const passes::Placement& placement, const ir::TensorInfo& info) {
  if (placement.image_extent[0] == 0) return pieces(bytes_of(placement, info.dtype));
  const auto memory = std::make_shared<TensorMemory>();
  const int dimensions = info.layout.value().storage == ir::Storage::Texture2D ? 2 : 3;
  memory->image =
      gpu::Image(device_, kernels::texel_type(info.dtype).value(), dimensions, placement.image_extent);
  ++count_;
  return memory;
}

SharedMemory cut_into_pieces(const gpu::Buffer& buffer, const Capabilities& capabilities) {
  const auto memory = std::make_shared<TensorMemory>();
  memory->whole = buffer;
  const std::int64_t piece_bytes = kernels::piece_bytes(capabilities);
  for (std::int64_t offset = 0; offset < buffer.size(); offset += piece_bytes) {
    memory->pieces.push_back(buffer.slice(offset, std::min(buffer.size() - offset, piece_bytes)));
  }
  return memory;
}

gpu::Binding binding_for(const TensorMemory* memory, int piece, const gpu::Buffer& placeholder) {
  if (memory != nullptr && memory->image) return memory->image;
  const auto index = static_cast<std::size_t>(piece);
  return memory != nullptr && index < memory->pieces.size() ? memory->pieces[index] : placeholder;
}

}  // namespace pumice::runtime
