#include "runtime/resident_tensor.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "runtime/sizes.h"
#include "runtime/tensor_format.h"

namespace pumice::runtime {
namespace {

constexpr std::int64_t kReadbackBatchBytes = std::int64_t{64} << 20;

void check_length(std::size_t length, const Sizes& sizes, DType dtype) {
  const std::int64_t expected = numel(sizes) * size_of(dtype);
  require(static_cast<std::int64_t>(length) == expected,
          "DeviceTensor: {} {} takes {} bytes, but the data has {}", name_of(dtype), to_string(sizes),
          expected, length);
}

}  // namespace

ResidentTensor::ResidentTensor(Sizes sizes, DType dtype, ConstantData initial)
    : sizes_(std::move(sizes)), dtype_(dtype), initial_sizes_(sizes_) {
  check_sizes(sizes_);
  require(initial.strides.empty(), "DeviceTensor: the initial data must be row-major");
  if (!initial.bytes.empty()) {
    initial.bytes = initial.bytes.first(std::min(initial.bytes.size(), static_cast<std::size_t>(nbytes())));
    check_length(initial.bytes.size(), sizes_, dtype_);
  }
  initial_ = owned(std::move(initial));
  pending_ = initial_;
}

ResidentTensor::ResidentTensor(const Device& device, const VulkanBuffer& buffer, Sizes sizes, DType dtype)
    : sizes_(std::move(sizes)),
      dtype_(dtype),
      initial_sizes_(sizes_),
      wrapped_(true),
      device_(device),
      memory_(cut_into_pieces(gpu::Buffer(device, buffer), device.capabilities())) {
  check_fits(sizes_);
}

ResidentTensor::ResidentTensor(const Device& device, const VulkanImage& image, Sizes sizes, DType dtype)
    : sizes_(std::move(sizes)), dtype_(dtype), initial_sizes_(sizes_), wrapped_(true), device_(device) {
  const auto memory = std::make_shared<TensorMemory>();
  memory->image = gpu::Image(device, image);
  memory_ = memory;
  const gpu::TexelFormat& texel = memory->image.format();
  require(sizes_.size() >= 3, "DeviceTensor: an image needs sizes for channels, height and width");
  require(kernels::texel_type(dtype) && is_floating(dtype) == is_floating(texel.dtype),
          "DeviceTensor: an image of format {} cannot be used as {}", texel.glsl_name, name_of(dtype));
  const std::int64_t channels = sizes_[sizes_.size() - 3];
  require(texel.channels == 4 || channels <= texel.channels,
          "DeviceTensor: an image of format {} has no room for {} channels", texel.glsl_name, channels);
  const StorageType storage =
      memory->image.dimensions() == 2 ? StorageType::Texture2D : StorageType::Texture3D;
  layout_ = layout_of({storage, MemoryLayout::ChannelsPacked}, static_cast<int>(sizes_.size()));
  layout_->texel_format = texel.glsl_name;
  check_fits(sizes_);
}

std::int64_t ResidentTensor::nbytes() const { return numel(sizes_) * size_of(dtype_); }

void ResidentTensor::check_fits(const Sizes& sizes) const {
  check_sizes(sizes);
  if (!layout_) {
    const std::int64_t needed = round_up(numel(sizes) * size_of(dtype_), 16);
    require(needed <= memory_->bytes(), "DeviceTensor: {} {} needs {} bytes, but its buffer has {}",
            name_of(dtype_), to_string(sizes), needed, memory_->bytes());
    return;
  }
  require(sizes.size() == layout_->order.size(), "DeviceTensor: an image's tensor cannot change its rank");
  const gpu::Image::Extent extent = memory_->image.extent();
  const std::array<ir::Index, 3> needed = layout_->image_extent(to_indices(sizes));
  for (std::size_t axis = 0; axis < 3; ++axis) {
    require(needed[axis].constant_term() <= extent[axis],
            "DeviceTensor: sizes {} do not fit an image of extent {}", to_string(sizes), to_string(extent));
  }
}

void ResidentTensor::write(const Sizes& sizes, std::span<const std::byte> data) {
  require(!layout_, "DeviceTensor: an image is written by the application or by a graph");
  wrapped_ ? check_fits(sizes) : check_sizes(sizes);
  check_length(data.size(), sizes, dtype_);
  if (!device_) {
    pending_ = owned({.bytes = data});
  } else {
    Allocator allocator(*device_);
    reserve(allocator, std::ssize(data));
    Uploader uploader(allocator, std::ssize(data), {});
    uploader.upload(data, *memory_);
    uploader.finish();
    pending_.reset();
  }
  sizes_ = sizes;
}

void ResidentTensor::read(std::span<std::byte> data) const {
  require(!layout_, "DeviceTensor: an image is read by the application or by a graph");
  check_length(data.size(), sizes_, dtype_);
  if (pending_ || data.empty()) {
    std::fill(data.begin(), data.end(), std::byte{0});
    if (pending_)
      std::copy_n(pending_->bytes.begin(), std::min(pending_->bytes.size(), data.size()), data.begin());
    return;
  }
  const gpu::Buffer staging(*device_, std::min(nbytes(), kReadbackBatchBytes), gpu::Memory::Readback);
  for (const gpu::Buffer& piece : memory_->pieces) {
    for (std::int64_t offset = 0; offset < piece.size() && !data.empty(); offset += staging.size()) {
      const auto count = std::min<std::int64_t>({staging.size(), piece.size() - offset, std::ssize(data)});
      gpu::Commands commands(*device_);
      commands.copy(piece.slice(offset, count), staging);
      gpu::run_once(*device_, commands);
      staging.invalidate();
      std::memcpy(data.data(), staging.host().data(), static_cast<std::size_t>(count));
      data = data.subspan(static_cast<std::size_t>(count));
    }
  }
}

void ResidentTensor::resize(const Sizes& sizes) {
  if (pending_) {
    check_sizes(sizes);
    require(numel(sizes) <= numel(sizes_), "DeviceTensor: sizes {} need more memory than {}",
            to_string(sizes), to_string(sizes_));
  } else {
    check_fits(sizes);
  }
  sizes_ = sizes;
}

void ResidentTensor::reset() {
  require(!wrapped_, "DeviceTensor: the application's own memory has no initial value");
  sizes_ = initial_sizes_;
  pending_ = initial_;
}

void ResidentTensor::check_device(const Device& device) const {
  require(!device_ || *device_ == device, "a DeviceTensor is on another device than the graph");
}

void ResidentTensor::reserve(Allocator& allocator, std::int64_t bytes) {
  if (memory_ && bytes <= memory_->bytes()) return;
  memory_ = allocator.pieces(bytes);
  device_ = allocator.device();
}

void ResidentTensor::settle(Allocator& allocator, Uploader& uploader) {
  reserve(allocator, nbytes());
  if (!pending_->bytes.empty()) {
    uploader.upload(pending_->bytes, *memory_, pending_->on_uploaded);
    return;
  }
  for (const gpu::Buffer& piece : memory_->pieces) uploader.commands().fill(piece, 0);
}

void ResidentTensor::prepare_to_receive(Allocator& allocator, const Sizes& sizes, std::int64_t capacity) {
  if (wrapped_) {
    if (sizes != sizes_) check_fits(sizes);
  } else if (const std::int64_t bytes = numel(sizes) * size_of(dtype_);
             !memory_ || bytes > memory_->bytes()) {
    reserve(allocator, std::max(bytes, capacity));
  }
  sizes_ = sizes;
  pending_.reset();
}

}  // namespace pumice::runtime

namespace pumice {

DeviceTensor::DeviceTensor(Sizes sizes, DType dtype, ConstantData initial)
    : resident_(std::make_shared<runtime::ResidentTensor>(std::move(sizes), dtype, std::move(initial))) {}

DeviceTensor::DeviceTensor(const Device& device, const VulkanBuffer& buffer, Sizes sizes, DType dtype)
    : resident_(std::make_shared<runtime::ResidentTensor>(device, buffer, std::move(sizes), dtype)) {}

DeviceTensor::DeviceTensor(const Device& device, const VulkanImage& image, Sizes sizes, DType dtype)
    : resident_(std::make_shared<runtime::ResidentTensor>(device, image, std::move(sizes), dtype)) {}

const Sizes& DeviceTensor::sizes() const { return resident_->sizes(); }
DType DeviceTensor::dtype() const { return resident_->dtype(); }
std::size_t DeviceTensor::nbytes() const { return static_cast<std::size_t>(resident_->nbytes()); }
void DeviceTensor::write(const Sizes& sizes, std::span<const std::byte> data) {
  resident_->write(sizes, data);
}
void DeviceTensor::read(std::span<std::byte> data) const { resident_->read(data); }
void DeviceTensor::resize(const Sizes& sizes) { resident_->resize(sizes); }
void DeviceTensor::reset() { resident_->reset(); }

}  // namespace pumice
