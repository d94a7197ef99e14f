#define VMA_IMPLEMENTATION
#include "gpu/allocator.h"
