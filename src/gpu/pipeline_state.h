#pragma once

#include <string>

#include "gpu/context.h"
#include "gpu/reflection.h"

namespace pumice::gpu {

struct PipelineState {
  std::string name;
  Reflection reflection;
  Owned<VkSampler> sampler;  ///< Nearest texel; only if the shader samples an image.
  Owned<VkDescriptorSetLayout> set_layout;
  Owned<VkPipelineLayout> layout;
  Owned<VkPipeline> pipeline;
};

}  // namespace pumice::gpu
