#include "gpu/imported_pages.h"

#include <new>

namespace pumice::gpu {
namespace {

constexpr auto kHostAllocation = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;

std::optional<std::uint32_t> coherent_type(const Context& context, std::uint32_t allowed) {
  constexpr VkMemoryPropertyFlags kWanted =
      VK_MEMORY_PROPERTY_HOST_COHERENT_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  VkPhysicalDeviceMemoryProperties memory{};
  context.instance().functions().vkGetPhysicalDeviceMemoryProperties(context.adapter().handle, &memory);
  for (std::uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    if ((allowed >> type & 1) != 0 && (memory.memoryTypes[type].propertyFlags & kWanted) == kWanted)
      return type;
  }
  return std::nullopt;
}

}  // namespace

std::optional<ImportedPages> import_pages(Context& context, VkBufferCreateInfo buffer) {
  const std::size_t alignment = context.properties().import_alignment;
  if (alignment == 0) return std::nullopt;
  const DeviceFunctions& vk = context.vk();
  auto external =
      structure<VkExternalMemoryBufferCreateInfo>(VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO);
  external.handleTypes = kHostAllocation;
  buffer.pNext = &external;
  ImportedPages imported;
  imported.buffer =
      context.create(vk.vkCreateBuffer, vk.vkDestroyBuffer, buffer, "create a buffer in host memory");
  VkMemoryRequirements needs{};
  vk.vkGetBufferMemoryRequirements(context.device(), imported.buffer.get(), &needs);

  const std::size_t bytes = (static_cast<std::size_t>(needs.size) + alignment - 1) / alignment * alignment;
  imported.pages = {static_cast<std::byte*>(::operator new(bytes, std::align_val_t{alignment}, std::nothrow)),
                    [alignment](std::byte* pages) { ::operator delete(pages, std::align_val_t{alignment}); }};
  auto offered =
      structure<VkMemoryHostPointerPropertiesEXT>(VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT);
  if (!imported.pages || vk.vkGetMemoryHostPointerPropertiesEXT(context.device(), kHostAllocation,
                                                                imported.pages.get(), &offered) != VK_SUCCESS)
    return std::nullopt;
  const std::optional<std::uint32_t> type =
      coherent_type(context, offered.memoryTypeBits & needs.memoryTypeBits);
  if (!type) return std::nullopt;

  auto source =
      structure<VkImportMemoryHostPointerInfoEXT>(VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT);
  source.handleType = kHostAllocation;
  source.pHostPointer = imported.pages.get();
  auto allocation = structure<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
  allocation.pNext = &source;
  allocation.allocationSize = bytes;
  allocation.memoryTypeIndex = *type;
  VkDeviceMemory memory = VK_NULL_HANDLE;
  if (vk.vkAllocateMemory(context.device(), &allocation, nullptr, &memory) != VK_SUCCESS) return std::nullopt;
  imported.memory = {context, memory, vk.vkFreeMemory};
  context.check(vk.vkBindBufferMemory(context.device(), imported.buffer.get(), memory, 0),
                "bind host memory");
  ++context.counters().allocations;
  return imported;
}

}  // namespace pumice::gpu
