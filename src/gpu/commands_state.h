#pragma once

#include <atomic>
#include <vector>

#include "gpu/commands.h"
#include "gpu/context.h"

namespace pumice::gpu {

struct Commands::State {
  /// The command buffer, if it is still being recorded.
  VkCommandBuffer recording() const;
  VkDescriptorSet allocate_set(const PipelineState& pipeline);
  void bind(const Pipeline& pipeline, std::span<const Binding> bindings,
            std::span<const std::byte> push_constants);
  Context& context() const { return pool.context(); }

  std::vector<std::variant<Buffer, Image, Pipeline, Timestamps>> used;
  std::vector<Owned<VkDescriptorPool>> descriptor_pools;
  std::size_t free_descriptors = 0;  ///< In the last pool: at least this many of each type, and of sets.
  Owned<VkCommandPool> pool;
  VkCommandBuffer buffer = VK_NULL_HANDLE;
  bool finished = false;
  std::atomic<bool> in_flight = false;
};

}  // namespace pumice::gpu
