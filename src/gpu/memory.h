#pragma once

// Buffers and images. Like everything in this layer they are shared handles: copies are cheap, and whatever
// commands use stays alive until those commands have finished and are gone.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "pumice/dtype.h"
#include "pumice/vulkan.h"

namespace pumice::gpu {

enum class Memory : std::uint8_t {
  Device,      ///< Fastest for kernels; the host cannot see it.
  Upload,      ///< Host memory that the host writes in order and the device reads once.
  Readback,    ///< Cached host memory that the device writes and the host reads.
  Lendable,    ///< As Readback, but in the process's own pages if the device can import them.
  Parameters,  ///< Written by the host and read often by kernels: mapped device memory if there is any.
};

/// A range of a buffer. Each can be a storage, uniform, indirect or transfer buffer.
class Buffer {
 public:
  Buffer() = default;

  /// `bytes` may be zero. The allocation is padded, so that a binding reaches the next multiple of 16 bytes.
  Buffer(const Device& device, std::int64_t bytes, Memory memory = Memory::Device);

  /// Wraps an application's buffer without owning it.
  Buffer(const Device& device, const VulkanBuffer& wrapped);

  /// A part of this range. To be bound, it must start at a multiple of `Capabilities::binding_alignment`.
  Buffer slice(std::int64_t offset, std::int64_t bytes) const;

  explicit operator bool() const { return storage_ != nullptr; }
  std::int64_t size() const { return size_; }

  /// The mapped bytes; empty for `Memory::Device` and wrapped buffers.
  std::span<std::byte> host() const;

  /// The same bytes, if they are the process's own. They then outlive the buffer and the device.
  std::shared_ptr<std::byte> own_pages() const;

  /// Only `Memory::Readback` needs these: before the host reads what the device wrote, and after the host
  /// writes.
  void invalidate() const;
  void flush() const;

  VulkanBuffer handle() const;

  /// As `handle`, but never empty, and padded to a multiple of 16 bytes as far as the allocation allows.
  VulkanBuffer binding() const;

 private:
  struct Storage;
  std::shared_ptr<Storage> storage_;
  std::int64_t offset_ = 0;
  std::int64_t size_ = 0;
};

struct TexelFormat {
  VkFormat format;
  DType dtype;  ///< Of the values that a kernel sees. Normalised formats count as Float16.
  int channels;
  int bytes;                   ///< Per texel.
  std::string_view glsl_name;  ///< Such as "rgba16f".
};

/// The four-channel format that holds `dtype`, or null if there is none (64-bit types and bfloat16).
const TexelFormat* texel_format(DType dtype);

/// A 2D or 3D storage image, always in the general layout.
class Image {
 public:
  using Extent = std::array<std::int64_t, 3>;

  Image() = default;

  /// An image of four-channel texels. `dimensions` is 2 or 3; in 2 the depth is 1.
  Image(const Device& device, DType dtype, int dimensions, const Extent& extent);

  /// Wraps an application's image without owning it.
  Image(const Device& device, const VulkanImage& wrapped);

  explicit operator bool() const { return storage_ != nullptr; }
  const TexelFormat& format() const;
  int dimensions() const;
  Extent extent() const;
  std::int64_t size() const;  ///< Bytes of its texels, tightly packed.

  VulkanImage handle() const;
  VkImageView view() const;

 private:
  struct Storage;
  std::shared_ptr<Storage> storage_;
};

}  // namespace pumice::gpu
