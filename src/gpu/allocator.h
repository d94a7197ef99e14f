#pragma once

// The Vulkan Memory Allocator, set to look its functions up at run time.

#define VMA_STATIC_VULKAN_FUNCTIONS 0
#define VMA_DYNAMIC_VULKAN_FUNCTIONS 1
#define VMA_VULKAN_VERSION 1001000
#define VMA_STATS_STRING_ENABLED 0

#include <vk_mem_alloc.h>
