#pragma once

#include "pumice/device_tensor.h"
#include "runtime/uploader.h"

namespace pumice::runtime {

/// What a DeviceTensor names.
class ResidentTensor {
 public:
  ResidentTensor(Sizes sizes, DType dtype, ConstantData initial);
  ResidentTensor(const Device& device, const VulkanBuffer& buffer, Sizes sizes, DType dtype);
  ResidentTensor(const Device& device, const VulkanImage& image, Sizes sizes, DType dtype);

  const Sizes& sizes() const { return sizes_; }
  DType dtype() const { return dtype_; }
  std::int64_t nbytes() const;
  /// Absent for row-major buffers.
  const std::optional<ir::Layout>& layout() const { return layout_; }
  /// Null until a graph has run with it.
  const TensorMemory* memory() const { return memory_.get(); }

  void write(const Sizes& sizes, std::span<const std::byte> data);
  void read(std::span<std::byte> data) const;
  void resize(const Sizes& sizes);
  void reset();

  /// Whether `settle` has work to do.
  bool is_pending() const { return pending_.has_value(); }
  std::int64_t pending_bytes() const { return pending_ ? std::ssize(pending_->bytes) : 0; }
  /// Puts on the device what was written, or reset, since the last run. Call `settled` once that has
  /// finished.
  void settle(Allocator& allocator, Uploader& uploader);
  void settled() { pending_.reset(); }
  /// Throws if the tensor is on another device.
  void check_device(const Device& device) const;
  /// Makes room for a run to replace the whole tensor. `capacity` is what the same plan may need for other
  /// sizes.
  void prepare_to_receive(Allocator& allocator, const Sizes& sizes, std::int64_t capacity);

 private:
  void reserve(Allocator& allocator, std::int64_t bytes);
  void check_fits(const Sizes& sizes) const;

  Sizes sizes_;
  DType dtype_;
  Sizes initial_sizes_;
  ConstantData initial_;
  /// Contents that are still on the host. No bytes stand for zeros.
  std::optional<ConstantData> pending_;
  std::optional<ir::Layout> layout_;
  bool wrapped_ = false;
  std::optional<Device> device_;
  SharedMemory memory_;
};

}  // namespace pumice::runtime
