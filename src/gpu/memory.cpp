#include "gpu/memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "gpu/allocator.h"
#include "gpu/commands.h"
#include "gpu/context.h"
#include "gpu/imported_pages.h"

namespace pumice::gpu {
namespace {

constexpr std::int64_t kPadding = 16;
constexpr VkDeviceSize kAddressAlignment = 256;
constexpr std::uint32_t kPoison = 0xFFFFFFFF;  ///< A NaN in every floating type.
constexpr VkImageSubresourceRange kFirstLevel = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};

constexpr TexelFormat kTexelFormats[] = {
    {VK_FORMAT_R32G32B32A32_SFLOAT, DType::Float32, 4, 16, "rgba32f"},
    {VK_FORMAT_R16G16B16A16_SFLOAT, DType::Float16, 4, 8, "rgba16f"},
    {VK_FORMAT_R32G32B32A32_SINT, DType::Int32, 4, 16, "rgba32i"},
    {VK_FORMAT_R16G16B16A16_SINT, DType::Int16, 4, 8, "rgba16i"},
    {VK_FORMAT_R8G8B8A8_SINT, DType::Int8, 4, 4, "rgba8i"},
    {VK_FORMAT_R8G8B8A8_UINT, DType::UInt8, 4, 4, "rgba8ui"},
    {VK_FORMAT_R8G8B8A8_UINT, DType::Bool, 4, 4, "rgba8ui"},
    {VK_FORMAT_R8G8B8A8_UNORM, DType::Float16, 4, 4, "rgba8"},
    {VK_FORMAT_R8G8B8A8_SNORM, DType::Float16, 4, 4, "rgba8_snorm"},
    {VK_FORMAT_R32_SFLOAT, DType::Float32, 1, 4, "r32f"},
    {VK_FORMAT_R32_SINT, DType::Int32, 1, 4, "r32i"},
};

std::int64_t padded(std::int64_t bytes) {
  return std::max(kPadding, (bytes + kPadding - 1) / kPadding * kPadding);
}

VmaAllocationCreateInfo placement(Memory memory) {
  VmaAllocationCreateInfo info{};
  const bool on_device = memory == Memory::Device || memory == Memory::Parameters;
  info.usage = on_device ? VMA_MEMORY_USAGE_AUTO_PREFER_DEVICE : VMA_MEMORY_USAGE_AUTO_PREFER_HOST;
  if (memory == Memory::Device) {
    info.requiredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  } else if (memory == Memory::Readback || memory == Memory::Lendable) {
    info.flags = VMA_ALLOCATION_CREATE_MAPPED_BIT | VMA_ALLOCATION_CREATE_HOST_ACCESS_RANDOM_BIT;
  } else {
    info.flags = VMA_ALLOCATION_CREATE_MAPPED_BIT | VMA_ALLOCATION_CREATE_HOST_ACCESS_SEQUENTIAL_WRITE_BIT;
    info.requiredFlags = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  }
  return info;
}

/// A buffer or an image with its memory, counted in the device's usage. It owns nothing if they are wrapped.
class Allocation {
 public:
  explicit Allocation(const Device& device) : device_(device) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  ~Allocation() {
    if (memory_ == nullptr || !drivers_are_alive()) return;
    if (buffer_ != VK_NULL_HANDLE) vmaDestroyBuffer(context().allocator(), buffer_, memory_);
    if (image_ != VK_NULL_HANDLE) vmaDestroyImage(context().allocator(), image_, memory_);
    context().counters().allocated_bytes -= static_cast<std::int64_t>(info_.size);
    --context().counters().live_objects;
  }

  VkBuffer create(const VkBufferCreateInfo& buffer, Memory memory) {
    const VmaAllocationCreateInfo where = placement(memory);
    allocate(fmt::format("allocate a buffer of {} bytes", buffer.size), [&](VmaAllocator allocator) {
      return vmaCreateBufferWithAlignment(allocator, &buffer, &where, kAddressAlignment, &buffer_, &memory_,
                                          &info_);
    });
    return buffer_;
  }

  VkImage create(const VkImageCreateInfo& image) {
    const VmaAllocationCreateInfo where = placement(Memory::Device);
    const auto [width, height, depth] = image.extent;
    allocate(fmt::format("allocate an image of {} x {} x {} texels", width, height, depth),
             [&](VmaAllocator allocator) {
               return vmaCreateImage(allocator, &image, &where, &image_, &memory_, &info_);
             });
    return image_;
  }

  Context& context() const { return device_.context(); }
  VmaAllocation memory() const { return memory_; }
  std::byte* mapped() const { return static_cast<std::byte*>(info_.pMappedData); }

 private:
  template <typename Create>
  void allocate(const std::string& action, Create create) {
    context().admit(Fault::Allocation, action);
    const VkResult result = create(context().allocator());
    if (result == VK_SUCCESS) {
      Counters& counters = context().counters();
      ++counters.allocations;
      ++counters.live_objects;
      const std::int64_t now = counters.allocated_bytes += static_cast<std::int64_t>(info_.size);
      std::int64_t peak = counters.peak_allocated_bytes;
      while (now > peak && !counters.peak_allocated_bytes.compare_exchange_weak(peak, now)) {
      }
    }
    context().check(result, action);
  }

  Device device_;
  VkBuffer buffer_ = VK_NULL_HANDLE;
  VkImage image_ = VK_NULL_HANDLE;
  VmaAllocation memory_ = nullptr;
  VmaAllocationInfo info_{};
};

Owned<VkImageView> create_view(Context& context, const VulkanImage& image) {
  auto info = structure<VkImageViewCreateInfo>(VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO);
  info.image = image.image;
  info.viewType = image.type == VK_IMAGE_TYPE_2D ? VK_IMAGE_VIEW_TYPE_2D : VK_IMAGE_VIEW_TYPE_3D;
  info.format = image.format;
  info.subresourceRange = kFirstLevel;
  return context.create(context.vk().vkCreateImageView, context.vk().vkDestroyImageView, info,
                        "create an image view");
}

/// Takes a new image to the general layout, where it stays.
void initialise(const Device& device, VkImage image) {
  const DeviceFunctions& vk = device.context().vk();
  Commands commands(device);
  auto barrier = structure<VkImageMemoryBarrier>(VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER);
  barrier.dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;
  barrier.newLayout = VK_IMAGE_LAYOUT_GENERAL;
  barrier.srcQueueFamilyIndex = barrier.dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED;
  barrier.image = image;
  barrier.subresourceRange = kFirstLevel;
  vk.vkCmdPipelineBarrier(commands.handle(), VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT,
                          VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, nullptr, 0, nullptr, 1, &barrier);
  if (device.context().settings().poison) {
    const VkClearColorValue poison = {.uint32 = {kPoison, kPoison, kPoison, kPoison}};
    vk.vkCmdClearColorImage(commands.handle(), image, VK_IMAGE_LAYOUT_GENERAL, &poison, 1, &kFirstLevel);
  }
  run_once(device, commands);
}

}  // namespace

struct Buffer::Storage {
  explicit Storage(const Device& device) : allocation(device) {}

  std::byte* mapped() const { return imported ? imported->pages.get() : allocation.mapped(); }

  Allocation allocation;
  std::optional<ImportedPages> imported;
  VulkanBuffer whole;  ///< With the padding.
};

Buffer::Buffer(const Device& device, std::int64_t bytes, Memory memory)
    : storage_(std::make_shared<Storage>(device)), size_(bytes) {
  require(bytes >= 0, "a buffer cannot have {} bytes", bytes);
  const std::int64_t limit = device.capabilities().max_allocation_bytes;
  if (bytes > limit) {
    fail(ErrorKind::Unsupported, "a buffer of {} bytes is larger than the {} that {} allows", bytes, limit,
         device.info().name);
  }
  auto info = structure<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = static_cast<VkDeviceSize>(padded(bytes));
  info.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
               VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
               VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  if (memory == Memory::Lendable) storage_->imported = import_pages(device.context(), info);
  storage_->whole = {
      storage_->imported ? storage_->imported->buffer.get() : storage_->allocation.create(info, memory), 0,
      info.size};

  if (!device.context().settings().poison) return;
  if (std::byte* mapped = storage_->mapped()) {
    std::memset(mapped, kPoison & 0xFF, info.size);
    flush();
  } else {
    Buffer with_padding = *this;
    with_padding.size_ = padded(bytes);
    Commands commands(device);
    commands.fill(with_padding, kPoison);
    run_once(device, commands);
  }
}

Buffer::Buffer(const Device& device, const VulkanBuffer& wrapped)
    : storage_(std::make_shared<Storage>(device)), size_(static_cast<std::int64_t>(wrapped.size)) {
  require(wrapped.buffer != VK_NULL_HANDLE, "the application's buffer is null");
  require(size_ > 0, "the application's buffer needs its size in bytes, not zero or VK_WHOLE_SIZE");
  const auto alignment = static_cast<VkDeviceSize>(device.capabilities().binding_alignment);
  require(wrapped.offset % alignment == 0,
          "the offset {} in the application's buffer is not a multiple of {}", wrapped.offset, alignment);
  storage_->whole = wrapped;
}

Buffer Buffer::slice(std::int64_t offset, std::int64_t bytes) const {
  require(offset >= 0 && bytes >= 0 && bytes <= size_ - offset,
          "{} bytes at offset {} are outside a buffer of {}", bytes, offset, size_);
  Buffer part = *this;
  part.offset_ += offset;
  part.size_ = bytes;
  return part;
}

std::span<std::byte> Buffer::host() const {
  std::byte* mapped = storage_ ? storage_->mapped() : nullptr;
  if (mapped == nullptr) return {};
  return {mapped + offset_, static_cast<std::size_t>(size_)};
}

std::shared_ptr<std::byte> Buffer::own_pages() const {
  return storage_ && storage_->imported ? std::shared_ptr<std::byte>(storage_->imported->pages, host().data())
                                        : nullptr;
}

void Buffer::invalidate() const {
  if (host().empty() || storage_->imported) return;
  const Allocation& allocation = storage_->allocation;
  check(vmaInvalidateAllocation(allocation.context().allocator(), allocation.memory(), handle().offset,
                                handle().size),
        "read mapped memory");
}

void Buffer::flush() const {
  if (host().empty() || storage_->imported) return;
  const Allocation& allocation = storage_->allocation;
  check(vmaFlushAllocation(allocation.context().allocator(), allocation.memory(), handle().offset,
                           handle().size),
        "write mapped memory");
}

VulkanBuffer Buffer::handle() const {
  require(storage_ != nullptr, "the buffer is null");
  return {storage_->whole.buffer, storage_->whole.offset + static_cast<VkDeviceSize>(offset_),
          static_cast<VkDeviceSize>(size_)};
}

VulkanBuffer Buffer::binding() const {
  VulkanBuffer range = handle();
  const VulkanBuffer& whole = storage_->whole;
  const VkDeviceSize end = whole.offset + whole.size;
  if (range.offset == end) range.offset = whole.offset;
  range.size = std::min(static_cast<VkDeviceSize>(padded(size_)), end - range.offset);
  return range;
}

const TexelFormat* texel_format(DType dtype) {
  const auto* found = std::ranges::find(kTexelFormats, dtype, &TexelFormat::dtype);
  return found == std::end(kTexelFormats) ? nullptr : found;
}

struct Image::Storage {
  explicit Storage(const Device& device) : allocation(device) {}

  Allocation allocation;
  Owned<VkImageView> view;
  VulkanImage image;
  const TexelFormat* format = nullptr;
};

Image::Image(const Device& device, DType dtype, int dimensions, const Extent& extent)
    : storage_(std::make_shared<Storage>(device)) {
  const auto [width, height, depth] = extent;
  require(dimensions == 3 || (dimensions == 2 && depth == 1), "an image is 3D, or 2D with a depth of 1");
  require(std::ranges::min(extent) > 0, "an image cannot have {} x {} x {} texels", width, height, depth);
  storage_->format = texel_format(dtype);
  if (storage_->format == nullptr) fail(ErrorKind::Unsupported, "an image cannot hold {}", name_of(dtype));
  const int limit = dimensions == 2 ? device.capabilities().max_image_2d : device.capabilities().max_image_3d;
  if (std::ranges::max(extent) > limit) {
    fail(ErrorKind::Unsupported, "a {}D image of {} x {} x {} texels is past the limit of {} a side",
         dimensions, width, height, depth, limit);
  }

  auto info = structure<VkImageCreateInfo>(VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO);
  info.imageType = dimensions == 2 ? VK_IMAGE_TYPE_2D : VK_IMAGE_TYPE_3D;
  info.format = storage_->format->format;
  info.extent = {static_cast<std::uint32_t>(width), static_cast<std::uint32_t>(height),
                 static_cast<std::uint32_t>(depth)};
  info.mipLevels = info.arrayLayers = 1;
  info.samples = VK_SAMPLE_COUNT_1_BIT;
  info.usage = VK_IMAGE_USAGE_STORAGE_BIT | VK_IMAGE_USAGE_SAMPLED_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT |
               VK_IMAGE_USAGE_TRANSFER_DST_BIT;
  storage_->image = {VK_NULL_HANDLE, info.imageType, info.format, info.extent};
  if (size() > device.capabilities().max_allocation_bytes) {
    fail(ErrorKind::Unsupported, "an image of {} bytes is larger than the {} that {} allows", size(),
         device.capabilities().max_allocation_bytes, device.info().name);
  }
  storage_->image.image = storage_->allocation.create(info);
  storage_->view = create_view(device.context(), storage_->image);
  initialise(device, storage_->image.image);
}

Image::Image(const Device& device, const VulkanImage& wrapped) : storage_(std::make_shared<Storage>(device)) {
  require(wrapped.image != VK_NULL_HANDLE, "the application's image is null");
  require(wrapped.type == VK_IMAGE_TYPE_2D || wrapped.type == VK_IMAGE_TYPE_3D,
          "the application's image must be 2D or 3D");
  storage_->format = std::ranges::find(kTexelFormats, wrapped.format, &TexelFormat::format);
  if (storage_->format == std::end(kTexelFormats)) {
    fail(
        ErrorKind::Unsupported,
        "the application's image has VkFormat {}; Pumice takes RGBA of 8-bit normalised values, 8- to 32-bit "
        "integers or 16- and 32-bit floats, and single 32-bit channels",
        static_cast<int>(wrapped.format));
  }
  storage_->image = wrapped;
  storage_->view = create_view(device.context(), wrapped);
}

const TexelFormat& Image::format() const { return *storage_->format; }

int Image::dimensions() const { return handle().type == VK_IMAGE_TYPE_2D ? 2 : 3; }

Image::Extent Image::extent() const {
  const auto [width, height, depth] = handle().extent;
  return {width, height, depth};
}

std::int64_t Image::size() const {
  const auto [width, height, depth] = extent();
  return width * height * depth * format().bytes;
}

VulkanImage Image::handle() const {
  require(storage_ != nullptr, "the image is null");
  return storage_->image;
}

VkImageView Image::view() const { return storage_->view.get(); }

}  // namespace pumice::gpu
