#include "gpu/pipeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <thread>

#include "base/fail.h"
#include "gpu/glsl.h"
#include "gpu/pipeline_state.h"
#include "gpu/platform.h"

namespace pumice::gpu {
namespace {

Digest digest_code(const Shader& shader) {
  return shader.glsl.empty() ? digest({"spirv", bytes_of(shader.spirv)}) : digest_glsl(shader.glsl);
}

Digest digest_pipeline(const Digest& code, const Shader& shader) {
  return digest({"pipeline", bytes_of(code), bytes_of(shader.specialization)});
}

std::vector<std::uint32_t> spirv_of(Context& context, const Shader& shader, const Digest& code) {
  if (shader.glsl.empty()) return shader.spirv;
  if (const auto cached = context.cache().load(code)) return values_of<std::uint32_t>(*cached);
  std::vector<std::uint32_t> spirv = compile_glsl(shader.name, shader.glsl, context.adapter().api_version);
  ++context.counters().shaders_compiled;
  context.cache().store(code, bytes_of(spirv));
  return spirv;
}

void check_supported(const Context& context, const PipelineState& state) {
  const Reflection& shader = state.reflection;
  const Capabilities& device = context.capabilities();
  for (const auto& [feature, description] : shader.needs) {
    if (!context.features().has(feature)) {
      fail(ErrorKind::Unsupported, "shader '{}' uses {}, which {} lacks at the {} tier", state.name,
           description, context.adapter().info.name, name_of(context.settings().tier));
    }
  }
  const auto check_limit = [&](std::uint64_t used, int limit, std::string_view what) {
    if (used > static_cast<std::uint64_t>(limit)) {
      fail(ErrorKind::Unsupported, "shader '{}' has {} {}; the device allows {}", state.name, used, what,
           limit);
    }
  };
  const auto count = [&](VkDescriptorType type) {
    return static_cast<std::uint64_t>(std::ranges::count(shader.slots, type, &Reflection::Slot::type));
  };
  std::uint64_t invocations = 1;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    require(shader.workgroup[axis] > 0, "shader '{}' has an empty workgroup", state.name);
    check_limit(shader.workgroup[axis], device.max_workgroup[axis], "invocations along one axis");
    invocations *= shader.workgroup[axis];
  }
  check_limit(invocations, device.max_invocations, "invocations in a workgroup");
  check_limit(shader.shared_bytes, device.max_shared_bytes, "bytes of shared memory");
  check_limit(count(VK_DESCRIPTOR_TYPE_STORAGE_BUFFER), device.max_storage_buffers, "storage buffers");
  check_limit(count(VK_DESCRIPTOR_TYPE_STORAGE_IMAGE), device.max_storage_images, "storage images");
}

void create_layout(Context& context, PipelineState& state) {
  const DeviceFunctions& vk = context.vk();
  std::vector<VkDescriptorSetLayoutBinding> bindings;
  for (const Reflection::Slot& slot : state.reflection.slots) {
    bindings.push_back({slot.binding, slot.type, 1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr});
    if (slot.type == VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER && state.sampler.get() == VK_NULL_HANDLE) {
      auto sampler = structure<VkSamplerCreateInfo>(VK_STRUCTURE_TYPE_SAMPLER_CREATE_INFO);
      sampler.addressModeU = sampler.addressModeV = sampler.addressModeW =
          VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE;
      state.sampler = context.create(vk.vkCreateSampler, vk.vkDestroySampler, sampler, "create a sampler");
    }
  }
  auto set = structure<VkDescriptorSetLayoutCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
  set.bindingCount = static_cast<std::uint32_t>(bindings.size());
  set.pBindings = bindings.data();
  state.set_layout = context.create(vk.vkCreateDescriptorSetLayout, vk.vkDestroyDescriptorSetLayout, set,
                                    "create a descriptor set layout");

  VkDescriptorSetLayout set_layout = state.set_layout.get();
  const VkPushConstantRange push = {VK_SHADER_STAGE_COMPUTE_BIT, 0, kMaxPushBytes};
  auto layout = structure<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
  layout.setLayoutCount = 1;
  layout.pSetLayouts = &set_layout;
  layout.pushConstantRangeCount = state.reflection.uses_push_constants ? 1 : 0;
  layout.pPushConstantRanges = &push;
  state.layout = context.create(vk.vkCreatePipelineLayout, vk.vkDestroyPipelineLayout, layout,
                                "create a pipeline layout");
}

/// Each pipeline has a driver cache of its own, so that its code is one entry of the disk cache.
class DriverCache {
 public:
  DriverCache(Context& context, const Digest& key) : context_(context), key_(key) {
    if (!context.cache().enabled()) return;
    const auto stored = context.cache().load(key);
    hit_ = stored.has_value();
    auto info = structure<VkPipelineCacheCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO);
    info.initialDataSize = hit_ ? stored->size() : 0;
    info.pInitialData = hit_ ? stored->data() : nullptr;
    cache_ = context.create(context.vk().vkCreatePipelineCache, context.vk().vkDestroyPipelineCache, info,
                            "create a pipeline cache");
  }

  bool hit() const { return hit_; }
  VkPipelineCache handle() const { return cache_.get(); }

  void save() const {
    if (hit_ || handle() == VK_NULL_HANDLE) return;
    const auto read = context_.vk().vkGetPipelineCacheData;
    std::size_t size = 0;
    if (read(context_.device(), handle(), &size, nullptr) != VK_SUCCESS) return;
    if (size <= sizeof(VkPipelineCacheHeaderVersionOne)) return;
    std::string data(size, '\0');
    if (read(context_.device(), handle(), &size, data.data()) != VK_SUCCESS) return;
    context_.cache().store(key_, {data.data(), size});
  }

 private:
  Context& context_;
  Digest key_;
  bool hit_ = false;
  Owned<VkPipelineCache> cache_;
};

void create_pipeline(Context& context, const Digest& key, std::span<const std::uint32_t> spirv,
                     std::span<const std::uint32_t> constants, PipelineState& state) {
  const DeviceFunctions& vk = context.vk();
  const std::string action = fmt::format("create the pipeline for shader '{}'", state.name);
  auto code = structure<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
  code.codeSize = spirv.size_bytes();
  code.pCode = spirv.data();
  const auto module = context.create(vk.vkCreateShaderModule, vk.vkDestroyShaderModule, code, action);

  std::vector<VkSpecializationMapEntry> entries(constants.size());
  for (std::uint32_t id = 0; id < entries.size(); ++id) entries[id] = {id, 4 * id, 4};
  const VkSpecializationInfo specialization = {static_cast<std::uint32_t>(entries.size()), entries.data(),
                                               constants.size_bytes(), constants.data()};

  auto info = structure<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  info.layout = state.layout.get();
  info.stage =
      structure<VkPipelineShaderStageCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO);
  info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
  info.stage.module = module.get();
  info.stage.pName = "main";
  if (!constants.empty()) info.stage.pSpecializationInfo = &specialization;

  auto subgroup = structure<VkPipelineShaderStageRequiredSubgroupSizeCreateInfo>(
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO);
  subgroup.requiredSubgroupSize = static_cast<std::uint32_t>(context.capabilities().subgroup_size);
  if (state.reflection.uses_subgroups && context.capabilities().subgroup_shuffle &&
      state.reflection.workgroup[0] % subgroup.requiredSubgroupSize == 0) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    if (context.properties().can_require_subgroup_size) info.stage.pNext = &subgroup;
  }

  // Some drivers check every buffer access unless told not to, which triples the instructions of a load.
  auto unchecked =
      structure<VkPipelineRobustnessCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_ROBUSTNESS_CREATE_INFO);
  unchecked.storageBuffers = unchecked.uniformBuffers = VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED;
  if (context.features().has(Feature::PipelineRobustness)) info.pNext = &unchecked;

  const DriverCache cache(context, key);
  context.admit(Fault::Pipeline, action);
  VkPipeline pipeline = VK_NULL_HANDLE;
  const VkResult result =
      vk.vkCreateComputePipelines(context.device(), cache.handle(), 1, &info, nullptr, &pipeline);
  state.pipeline = Owned(context, pipeline, vk.vkDestroyPipeline);
  context.check(result, action);
  ++context.counters().pipelines_created;
  cache.save();
  // Compilers leave much free memory behind, scattered over their threads' heaps.
  if (!cache.hit()) trim_heap();
}

}  // namespace

Pipeline::Pipeline(const Device& device, const Shader& shader) {
  Context& context = device.context();
  const Digest code = digest_code(shader);
  const Digest key = digest_pipeline(code, shader);
  state_ = context.pipelines().find(key);
  if (state_) return;

  const std::vector<std::uint32_t> spirv = spirv_of(context, shader, code);
  auto state = std::make_shared<PipelineState>();
  state->name = shader.name;
  state->reflection = reflect(shader.name, spirv, shader.specialization);
  check_supported(context, *state);
  create_layout(context, *state);
  create_pipeline(context, key, spirv, shader.specialization, *state);
  state_ = std::move(state);
  context.pipelines().add(key, state_);
}

std::array<std::uint32_t, 3> Pipeline::workgroup() const { return state_->reflection.workgroup; }

struct PipelineBatch::State {
  struct Job {
    Shader shader;
    Pipeline pipeline{};
    std::exception_ptr error{};
    bool done = false;
  };

  explicit State(Device target) : device(std::move(target)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    next = jobs.size();
    for (std::thread& worker : workers) worker.join();
  }

  void work() {
    for (std::size_t index = next++; index < jobs.size(); index = next++) {
      Job& job = jobs[index];
      try {
        job.pipeline = Pipeline(device, std::exchange(job.shader, {}));
      } catch (...) {
        job.error = std::current_exception();
      }
      const std::lock_guard lock(mutex);
      job.done = true;
      ++done;
      changed.notify_all();
    }
  }

  Device device;
  std::vector<Job> jobs;  ///< One for each distinct shader.
  std::vector<std::size_t> job_of_shader;
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::condition_variable changed;
  std::size_t done = 0;
  std::vector<std::thread> workers;
};

PipelineBatch::PipelineBatch(const Device& device, std::vector<Shader> shaders)
    : state_(std::make_unique<State>(device)) {
  State& state = *state_;
  std::map<Digest, std::size_t> distinct;
  for (Shader& shader : shaders) {
    const auto [entry, added] =
        distinct.try_emplace(digest_pipeline(digest_code(shader), shader), state.jobs.size());
    if (added) state.jobs.push_back({std::move(shader)});
    state.job_of_shader.push_back(entry->second);
  }
  // Each compiler takes about 10 MiB, so only a large batch gets many.
  constexpr std::size_t kUsualThreads = 8;
  constexpr std::size_t kJobsWorthAThread = 12;
  const std::size_t threads = std::min<std::size_t>(
      {state.jobs.size(), std::max(kUsualThreads, state.jobs.size() / kJobsWorthAThread),
       std::max(1U, std::thread::hardware_concurrency())});
  try {
    while (state.workers.size() < threads) state.workers.emplace_back(&State::work, &state);
  } catch (const std::system_error&) {
    if (state.workers.empty()) state.work();  // The process may start no more threads.
  }
}

PipelineBatch::PipelineBatch(PipelineBatch&&) noexcept = default;
PipelineBatch& PipelineBatch::operator=(PipelineBatch&&) noexcept = default;
PipelineBatch::~PipelineBatch() = default;

Pipeline PipelineBatch::get(std::size_t index) {
  const State::Job& job = state_->jobs[state_->job_of_shader.at(index)];
  std::unique_lock lock(state_->mutex);
  state_->changed.wait(lock, [&] { return job.done; });
  if (job.error) std::rethrow_exception(job.error);
  return job.pipeline;
}

void PipelineBatch::wait(const std::function<void(std::size_t, std::size_t)>& progress) {
  const std::size_t total = state_->jobs.size();
  for (std::size_t done = 0; done < total;) {
    {
      std::unique_lock lock(state_->mutex);
      state_->changed.wait_for(lock, std::chrono::milliseconds(50), [&] { return state_->done == total; });
      done = state_->done;
    }
    if (progress) progress(done, total);
  }
}

}  // namespace pumice::gpu
