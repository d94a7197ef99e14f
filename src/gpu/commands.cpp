#include "gpu/commands.h"

#include <algorithm>

#include "base/fail.h"
#include "gpu/commands_state.h"
#include "gpu/pipeline_state.h"

namespace pumice::gpu {
namespace {

constexpr VkPipelineStageFlags kWorkStages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT |
                                             VK_PIPELINE_STAGE_TRANSFER_BIT |
                                             VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT |
                                 VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_INDIRECT_COMMAND_READ_BIT;

void record_barrier(const Context& context, VkCommandBuffer commands, VkPipelineStageFlags stages,
                    VkAccessFlags accesses) {
  const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kWrites, accesses};
  context.vk().vkCmdPipelineBarrier(commands, kWorkStages, stages, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

VkDescriptorBufferInfo describe_buffer(const PipelineState& pipeline, const Reflection::Slot& slot,
                                       const Binding& binding) {
  const auto* buffer = std::get_if<Buffer>(&binding);
  require(buffer != nullptr && *buffer, "shader '{}' needs a buffer at binding {}", pipeline.name,
          slot.binding);
  const Capabilities& device = pipeline.pipeline.context().capabilities();
  const VulkanBuffer range = buffer->binding();
  const std::int64_t limit =
      slot.type == VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER ? device.max_uniform_bytes : device.max_binding_bytes;
  if (static_cast<std::int64_t>(range.size) > limit) {
    fail(ErrorKind::Unsupported, "shader '{}': binding {} has {} bytes; the device allows {}", pipeline.name,
         slot.binding, buffer->size(), limit);
  }
  require(static_cast<std::int64_t>(range.offset) % device.binding_alignment == 0,
          "shader '{}': binding {} starts at byte {}, which is not a multiple of {}", pipeline.name,
          slot.binding, range.offset, device.binding_alignment);
  return {range.buffer, range.offset, range.size};
}

VkDescriptorImageInfo describe_image(const PipelineState& pipeline, const Reflection::Slot& slot,
                                     const Binding& binding) {
  const auto* image = std::get_if<Image>(&binding);
  require(image != nullptr && *image && image->dimensions() == slot.image_dimensions,
          "shader '{}' needs a {}D image at binding {}", pipeline.name, slot.image_dimensions, slot.binding);
  return {pipeline.sampler.get(), image->view(), VK_IMAGE_LAYOUT_GENERAL};
}

VkBufferImageCopy whole_image(const Image& image, const Buffer& buffer) {
  require(buffer.size() >= image.size(), "an image of {} bytes does not fit a buffer of {}", image.size(),
          buffer.size());
  return {buffer.handle().offset, 0, 0, {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1}, {}, image.handle().extent};
}

}  // namespace

struct Timestamps::State {
  Owned<VkQueryPool> pool;
  std::uint32_t count = 0;
};

Timestamps::Timestamps(const Device& device, int count) : state_(std::make_shared<State>()) {
  require(count > 0, "there must be at least one timestamp");
  if (!device.capabilities().timestamps)
    fail(ErrorKind::Unsupported, "{} cannot time its work", device.info().name);
  Context& context = device.context();
  auto info = structure<VkQueryPoolCreateInfo>(VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO);
  info.queryType = VK_QUERY_TYPE_TIMESTAMP;
  info.queryCount = state_->count = static_cast<std::uint32_t>(count);
  state_->pool = context.create(context.vk().vkCreateQueryPool, context.vk().vkDestroyQueryPool, info,
                                "create timestamps");
}

std::vector<double> Timestamps::read() const {
  Context& context = state_->pool.context();
  std::vector<std::uint64_t> ticks(state_->count);
  const VkResult result = context.vk().vkGetQueryPoolResults(
      context.device(), state_->pool.get(), 0, state_->count, std::span(ticks).size_bytes(), ticks.data(),
      sizeof ticks[0], VK_QUERY_RESULT_64_BIT);
  context.check(result, "read timestamps");
  require(result == VK_SUCCESS, "timestamps were read before all had been written");
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - context.properties().timestamp_bits);
  std::vector<double> times(ticks.size());
  std::ranges::transform(ticks, times.begin(), [&](std::uint64_t tick) {
    return static_cast<double>((tick - ticks[0]) & mask) * context.properties().nanoseconds_per_tick;
  });
  return times;
}

VkCommandBuffer Commands::State::recording() const {
  require(!finished, "commands cannot be added after they are finished");
  return buffer;
}

VkDescriptorSet Commands::State::allocate_set(const PipelineState& pipeline) {
  const DeviceFunctions& vk = context().vk();
  const std::size_t needed = std::max<std::size_t>(1, pipeline.reflection.slots.size());
  if (needed > free_descriptors) {
    constexpr std::size_t kFirstPool = 64;
    const auto count = static_cast<std::uint32_t>(
        std::max(needed, kFirstPool << std::min<std::size_t>(descriptor_pools.size(), 6)));
    const VkDescriptorPoolSize sizes[] = {
        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count},         {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, count},
        {VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, count},          {VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE, count},
        {VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER, count},
    };
    const VkDescriptorPoolCreateInfo info = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, count, std::size(sizes), sizes};
    descriptor_pools.push_back(context().create(vk.vkCreateDescriptorPool, vk.vkDestroyDescriptorPool, info,
                                                "create a descriptor pool"));
    free_descriptors = count;
  }
  free_descriptors -= needed;
  VkDescriptorSetLayout layout = pipeline.set_layout.get();
  const VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                            descriptor_pools.back().get(), 1, &layout};
  VkDescriptorSet set = VK_NULL_HANDLE;
  context().check(vk.vkAllocateDescriptorSets(context().device(), &info, &set), "allocate a descriptor set");
  return set;
}

void Commands::State::bind(const Pipeline& pipeline, std::span<const Binding> bindings,
                           std::span<const std::byte> push_constants) {
  VkCommandBuffer commands = recording();
  require(static_cast<bool>(pipeline), "the pipeline is null");
  const PipelineState& state = pipeline.state();
  require(&state.pipeline.context() == &context(), "shader '{}' was compiled for another device", state.name);
  require(push_constants.size() <= kMaxPushBytes,
          "shader '{}' is given {} bytes of push constants; the limit is {}", state.name,
          push_constants.size(), kMaxPushBytes);

  const std::vector<Reflection::Slot>& slots = state.reflection.slots;
  std::vector<VkDescriptorBufferInfo> buffers(slots.size());
  std::vector<VkDescriptorImageInfo> images(slots.size());
  std::vector writes(slots.size(), structure<VkWriteDescriptorSet>(VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET));
  for (std::size_t index = 0; index < slots.size(); ++index) {
    const Reflection::Slot& slot = slots[index];
    require(slot.binding < bindings.size(), "shader '{}' uses binding {}, but is given only {}", state.name,
            slot.binding, bindings.size());
    if (slot.image_dimensions == 0) {
      writes[index].pBufferInfo = &(buffers[index] = describe_buffer(state, slot, bindings[slot.binding]));
    } else {
      writes[index].pImageInfo = &(images[index] = describe_image(state, slot, bindings[slot.binding]));
    }
    writes[index].dstBinding = slot.binding;
    writes[index].descriptorCount = 1;
    writes[index].descriptorType = slot.type;
    std::visit([&](const auto& resource) { used.emplace_back(resource); }, bindings[slot.binding]);
  }
  used.emplace_back(pipeline);

  const DeviceFunctions& vk = context().vk();
  VkDescriptorSet set = allocate_set(state);
  for (VkWriteDescriptorSet& write : writes) write.dstSet = set;
  vk.vkUpdateDescriptorSets(context().device(), static_cast<std::uint32_t>(writes.size()), writes.data(), 0,
                            nullptr);
  vk.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, state.pipeline.get());
  vk.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, state.layout.get(), 0, 1, &set, 0,
                             nullptr);
  if (state.reflection.uses_push_constants) {
    std::array<std::byte, kMaxPushBytes> padded{};
    std::ranges::copy(push_constants, padded.begin());
    vk.vkCmdPushConstants(commands, state.layout.get(), VK_SHADER_STAGE_COMPUTE_BIT, 0, kMaxPushBytes,
                          padded.data());
  }
}

Commands::Commands(const Device& device) : state_(std::make_shared<State>()) {
  Context& context = device.context();
  const DeviceFunctions& vk = context.vk();
  const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr, 0,
                                        context.adapter().queue_family};
  state_->pool =
      context.create(vk.vkCreateCommandPool, vk.vkDestroyCommandPool, pool, "create a command pool");
  const VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr,
                                            state_->pool.get(), VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  context.check(vk.vkAllocateCommandBuffers(context.device(), &info, &state_->buffer),
                "allocate a command buffer");
  const auto begin = structure<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  context.check(vk.vkBeginCommandBuffer(state_->buffer, &begin), "begin recording");
  ++context.counters().recordings;
}

void Commands::dispatch(const Pipeline& pipeline, std::span<const Binding> bindings, const Groups& groups,
                        std::span<const std::byte> push_constants) {
  const auto& limits = state_->context().capabilities().max_groups;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (groups[axis] > limits[axis]) {
      fail(ErrorKind::Unsupported, "{} workgroups along axis {} are more than the {} that the device allows",
           groups[axis], axis, limits[axis]);
    }
  }
  state_->bind(pipeline, bindings, push_constants);
  state_->context().vk().vkCmdDispatch(state_->buffer, groups[0], groups[1], groups[2]);
}

void Commands::dispatch_indirect(const Pipeline& pipeline, std::span<const Binding> bindings,
                                 const Buffer& groups, std::span<const std::byte> push_constants) {
  const VulkanBuffer range = groups.handle();
  require(range.size >= sizeof(Groups) && range.offset % 4 == 0, "group counts must be three aligned words");
  state_->bind(pipeline, bindings, push_constants);
  state_->used.emplace_back(groups);
  state_->context().vk().vkCmdDispatchIndirect(state_->buffer, range.buffer, range.offset);
}

void Commands::barrier() {
  record_barrier(state_->context(), state_->recording(), kWorkStages, kReads | kWrites);
}

void Commands::kernel_barrier() {
  const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_SHADER_WRITE_BIT,
                                   VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
  state_->context().vk().vkCmdPipelineBarrier(state_->recording(), VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                                              VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &barrier, 0,
                                              nullptr, 0, nullptr);
}

void Commands::copy(const Buffer& from, const Buffer& to) {
  require(from.size() <= to.size(), "{} bytes do not fit a buffer of {}", from.size(), to.size());
  if (from.size() == 0) return;
  const VkBufferCopy region = {from.handle().offset, to.handle().offset, from.handle().size};
  state_->used.insert(state_->used.end(), {from, to});
  state_->context().vk().vkCmdCopyBuffer(state_->recording(), from.handle().buffer, to.handle().buffer, 1,
                                         &region);
}

void Commands::copy(const Buffer& from, const Image& to) {
  const VkBufferImageCopy region = whole_image(to, from);
  state_->used.insert(state_->used.end(), {from, to});
  state_->context().vk().vkCmdCopyBufferToImage(state_->recording(), from.handle().buffer, to.handle().image,
                                                VK_IMAGE_LAYOUT_GENERAL, 1, &region);
}

void Commands::copy(const Image& from, const Buffer& to) {
  const VkBufferImageCopy region = whole_image(from, to);
  state_->used.insert(state_->used.end(), {from, to});
  state_->context().vk().vkCmdCopyImageToBuffer(state_->recording(), from.handle().image,
                                                VK_IMAGE_LAYOUT_GENERAL, to.handle().buffer, 1, &region);
}

void Commands::fill(const Buffer& buffer, std::uint32_t word) {
  if (buffer.size() == 0) return;
  const VulkanBuffer range = buffer.handle();
  const VkDeviceSize bytes = (range.size + 3) / 4 * 4;
  require(range.offset % 4 == 0 && bytes <= buffer.binding().size, "only whole words can be filled");
  state_->used.emplace_back(buffer);
  state_->context().vk().vkCmdFillBuffer(state_->recording(), range.buffer, range.offset, bytes, word);
}

void Commands::reset(const Timestamps& timestamps) {
  state_->used.emplace_back(timestamps);
  state_->context().vk().vkCmdResetQueryPool(state_->recording(), timestamps.state_->pool.get(), 0,
                                             timestamps.state_->count);
}

void Commands::timestamp(const Timestamps& timestamps, int slot) {
  const auto query = static_cast<std::uint32_t>(slot);
  require(query < timestamps.state_->count, "there is no timestamp {}", slot);
  state_->used.emplace_back(timestamps);
  state_->context().vk().vkCmdWriteTimestamp(state_->recording(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                             timestamps.state_->pool.get(), query);
}

void Commands::finish() {
  Context& context = state_->context();
  record_barrier(context, state_->recording(), kWorkStages | VK_PIPELINE_STAGE_HOST_BIT,
                 kReads | kWrites | VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
  context.check(context.vk().vkEndCommandBuffer(state_->buffer), "finish recording");
  state_->finished = true;
}

VkCommandBuffer Commands::handle() const { return state_->buffer; }

bool Commands::finished() const { return state_->finished; }

}  // namespace pumice::gpu
