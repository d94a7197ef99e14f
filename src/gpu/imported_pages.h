#pragma once

#include "gpu/context.h"

namespace pumice::gpu {

/// A buffer over memory that the process allocated, which is coherent with the device.
struct ImportedPages {
  std::shared_ptr<std::byte> pages;
  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> buffer;
};

/// Nothing if the device or its driver declines.
std::optional<ImportedPages> import_pages(Context& context, VkBufferCreateInfo buffer);

}  // namespace pumice::gpu
