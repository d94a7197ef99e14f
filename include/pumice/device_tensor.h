#pragma once

#include <memory>
#include <span>

#include "pumice/export.h"
#include "pumice/value.h"

namespace pumice {

class Device;
struct VulkanBuffer;
struct VulkanImage;

namespace runtime {
class ResidentTensor;
}

/// A tensor that stays in GPU memory, outside any graph: state such as a key-value cache, or a value that one
/// graph hands to the next. Copies of the handle name the same tensor. It is row-major, takes memory on the
/// device of the first graph that runs with it, and grows when a graph writes a larger result to it.
class PUMICE_API DeviceTensor {
 public:
  /// Starts as `initial`, which must be row-major, or as zeros if that has no bytes.
  DeviceTensor(Sizes sizes, DType dtype, ConstantData initial = {});
  /// The application's buffer, with no copy. It must reach the next multiple of 16 bytes.
  DeviceTensor(const Device& device, const VulkanBuffer& buffer, Sizes sizes, DType dtype);
  /// The application's image, with no copy. `sizes` end in channels, height and width, with four channels to
  /// a texel.
  DeviceTensor(const Device& device, const VulkanImage& image, Sizes sizes, DType dtype = DType::Float32);

  /// As last written.
  const Sizes& sizes() const;
  DType dtype() const;
  std::size_t nbytes() const;

  /// Replaces the sizes and the elements.
  void write(const Sizes& sizes, std::span<const std::byte> data);
  /// `data` must be `nbytes()` long.
  void read(std::span<std::byte> data) const;
  /// Reads the same memory with other sizes. It must be large enough.
  void resize(const Sizes& sizes);
  /// Returns to the initial sizes and elements.
  void reset();

  const std::shared_ptr<runtime::ResidentTensor>& resident() const { return resident_; }
  bool operator==(const DeviceTensor&) const = default;

 private:
  std::shared_ptr<runtime::ResidentTensor> resident_;
};

}  // namespace pumice
