// Inference on an image that the application has rendered, with no copy and no wait in between.

#include <bit>
#include <cmath>
#include <cstdio>
#include <vector>

#include "pumice/compute_graph.h"
#include "pumice/vulkan.h"

// This program links no Vulkan loader, so it looks functions up.
#define VK(name) reinterpret_cast<PFN_vk##name>(vulkan_.get_instance_proc_addr(vulkan_.instance, "vk" #name))

namespace {

constexpr std::uint32_t kWidth = 64;
constexpr std::uint32_t kHeight = 48;

void check(VkResult result) {
  if (result != VK_SUCCESS)
    throw pumice::Error(pumice::ErrorKind::Driver, "a Vulkan call of the application failed");
}

template <typename Info>
Info make(VkStructureType type) {
  Info info{};
  info.sType = type;
  return info;
}

/// Stands for a renderer: paints an RGBA8 image orange, and signals a semaphore.
class Renderer {
 public:
  explicit Renderer(const pumice::VulkanDevice& vulkan) : vulkan_(vulkan) {
    auto info = make<VkImageCreateInfo>(VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO);
    info.imageType = frame.type;
    info.format = frame.format;
    info.extent = frame.extent;
    info.mipLevels = info.arrayLayers = 1;
    info.samples = VK_SAMPLE_COUNT_1_BIT;
    info.usage = VK_IMAGE_USAGE_STORAGE_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT;
    check(VK(CreateImage)(vulkan_.device, &info, nullptr, &frame.image));

    VkMemoryRequirements needs{};
    VK(GetImageMemoryRequirements)(vulkan_.device, frame.image, &needs);
    auto allocation = make<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
    allocation.allocationSize = needs.size;
    allocation.memoryTypeIndex = static_cast<std::uint32_t>(std::countr_zero(needs.memoryTypeBits));
    check(VK(AllocateMemory)(vulkan_.device, &allocation, nullptr, &memory_));
    check(VK(BindImageMemory)(vulkan_.device, frame.image, memory_, 0));

    const auto semaphore = make<VkSemaphoreCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO);
    check(VK(CreateSemaphore)(vulkan_.device, &semaphore, nullptr, &rendered.semaphore));
    auto pool = make<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
    pool.queueFamilyIndex = vulkan_.queue_family;
    check(VK(CreateCommandPool)(vulkan_.device, &pool, nullptr, &pool_));
  }
  Renderer(const Renderer&) = delete;
  Renderer& operator=(const Renderer&) = delete;

  ~Renderer() {
    VK(QueueWaitIdle)(vulkan_.queue);
    VK(DestroyCommandPool)(vulkan_.device, pool_, nullptr);
    VK(DestroySemaphore)(vulkan_.device, rendered.semaphore, nullptr);
    VK(DestroyImage)(vulkan_.device, frame.image, nullptr);
    VK(FreeMemory)(vulkan_.device, memory_, nullptr);
  }

  void render() {
    auto allocation = make<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
    allocation.commandPool = pool_;
    allocation.commandBufferCount = 1;
    VkCommandBuffer commands = VK_NULL_HANDLE;
    check(VK(AllocateCommandBuffers)(vulkan_.device, &allocation, &commands));
    const auto begin = make<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
    check(VK(BeginCommandBuffer)(commands, &begin));

    auto barrier = make<VkImageMemoryBarrier>(VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER);
    barrier.dstAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT;
    barrier.newLayout = VK_IMAGE_LAYOUT_GENERAL;
    barrier.image = frame.image;
    barrier.subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};
    VK(CmdPipelineBarrier)(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0,
                           nullptr, 0, nullptr, 1, &barrier);
    const VkClearColorValue orange = {{1.0F, 0.6F, 0.2F, 1.0F}};
    VK(CmdClearColorImage)(commands, frame.image, VK_IMAGE_LAYOUT_GENERAL, &orange, 1,
                           &barrier.subresourceRange);
    check(VK(EndCommandBuffer)(commands));

    auto submission = make<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
    submission.commandBufferCount = submission.signalSemaphoreCount = 1;
    submission.pCommandBuffers = &commands;
    submission.pSignalSemaphores = &rendered.semaphore;
    check(VK(QueueSubmit)(vulkan_.queue, 1, &submission, VK_NULL_HANDLE));
  }

  pumice::VulkanImage frame = {.format = VK_FORMAT_R8G8B8A8_UNORM, .extent = {kWidth, kHeight, 1}};
  pumice::VulkanSemaphore rendered;

 private:
  pumice::VulkanDevice vulkan_;
  VkDeviceMemory memory_ = VK_NULL_HANDLE;
  VkCommandPool pool_ = VK_NULL_HANDLE;
};

}  // namespace

int main() try {
  // An application that already has a VkDevice passes it to pumice::adopt_device instead.
  const pumice::Device device = pumice::Device::shared();
  Renderer renderer(pumice::vulkan_handles(device));

  pumice::ComputeGraph graph({.device = device});
  const auto image = graph.add_tensor(pumice::DeviceTensor(device, renderer.frame, {1, 3, kHeight, kWidth}));
  const auto weight =
      graph.add_tensorref({1, 3, 1, 1}, pumice::DType::Float32, std::vector{0.299F, 0.587F, 0.114F});
  const auto luma = graph.add_operator("aten.conv2d.default", {image, weight});
  const auto brightness = graph.add_operator("aten.mean.dim", {luma, {2, 3}});
  graph.set_output_tensor(brightness);
  graph.prepack();

  renderer.render();
  graph.submit({.wait = {&renderer.rendered, 1}});
  graph.wait();
  const float result = graph.read_staging<float>(brightness)[0];
  std::printf("The frame's brightness is %.3f\n", result);
  return std::abs(result - 0.674F) < 1e-3F ? 0 : 1;
} catch (const pumice::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
