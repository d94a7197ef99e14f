#pragma once

#include <memory>
#include <vector>

#include "gpu/commands.h"
#include "passes/schedule.h"

namespace pumice::runtime {

/// The memory of one tensor: an image, or a buffer in pieces that each fit a binding.
struct TensorMemory : std::enable_shared_from_this<TensorMemory> {
  std::vector<gpu::Buffer> pieces;
  gpu::Image image;
  /// The buffer that the pieces are cut from, if they are adjacent.
  gpu::Buffer whole;

  std::int64_t bytes() const;
};

using SharedMemory = std::shared_ptr<const TensorMemory>;

std::int64_t bytes_of(const passes::Placement& placement, DType dtype);
std::int64_t round_up(std::int64_t value, std::int64_t multiple);

/// Allocates for one graph, and counts.
class Allocator {
 public:
  explicit Allocator(Device device) : device_(std::move(device)) {}

  const Device& device() const { return device_; }
  std::int64_t count() const { return count_; }

  gpu::Buffer buffer(std::int64_t bytes, gpu::Memory memory = gpu::Memory::Device);
  /// Device memory, with an allocation for each piece.
  SharedMemory pieces(std::int64_t bytes);
  SharedMemory tensor(const passes::Placement& placement, const ir::TensorInfo& info);

 private:
  Device device_;
  std::int64_t count_ = 0;
};

SharedMemory cut_into_pieces(const gpu::Buffer& buffer, const Capabilities& capabilities);

/// What to bind for a piece of a tensor. Pieces that the tensor lacks are never touched, and get
/// `placeholder`.
gpu::Binding binding_for(const TensorMemory* memory, int piece, const gpu::Buffer& placeholder);

}  // namespace pumice::runtime
