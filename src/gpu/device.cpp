#include "pumice/device.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "gpu/context.h"
#include "gpu/matrix_units.h"

namespace pumice {
namespace {

constexpr std::array<std::string_view, 3> kTierNames = {"full", "plain", "minimum"};
constexpr std::array<std::string_view, 5> kKindNames = {"discrete", "integrated", "virtual", "other", "cpu"};

bool environment_flag(const char* name) {
  const std::string value = gpu::environment_variable(name).value_or("0");
  require(value == "0" || value == "1", "{} must be 0 or 1, not '{}'", name, value);
  return value == "1";
}

std::filesystem::path default_cache_directory() {
  if (const auto named = gpu::environment_variable("PUMICE_CACHE_DIR")) return *named == "off" ? "" : *named;
  const std::filesystem::path caches = gpu::user_cache_directory();
  return caches.empty() ? caches : caches / "pumice";
}

gpu::Settings resolve(const DeviceOptions& options) {
  return {
      .device =
          options.device.empty() ? gpu::environment_variable("PUMICE_DEVICE").value_or("") : options.device,
      .tier = options.tier ? *options.tier
                           : parse_tier(gpu::environment_variable("PUMICE_TIER").value_or("full")),
      .validate = options.validate ? *options.validate : environment_flag("PUMICE_VALIDATE"),
      .poison = options.poison ? *options.poison : environment_flag("PUMICE_POISON"),
      .cache_directory = options.cache_directory ? *options.cache_directory : default_cache_directory(),
  };
}

std::vector<DeviceInfo> infos_of(const std::vector<gpu::Adapter>& adapters) {
  std::vector<DeviceInfo> infos(adapters.size());
  std::ranges::transform(adapters, infos.begin(), &gpu::Adapter::info);
  return infos;
}

std::shared_ptr<gpu::Context> with_matrix_units(std::shared_ptr<gpu::Context> context) {
  context->set_matrix_units(gpu::measure_matrix_units(Device(context)));
  return context;
}

std::shared_ptr<gpu::Context> open(const gpu::Settings& settings) {
  auto instance = gpu::Instance::open({
      .api_version = settings.tier == Tier::Minimum ? VK_API_VERSION_1_1 : VK_API_VERSION_1_3,
      .validate = settings.validate,
  });
  const std::vector<gpu::Adapter> adapters = instance->adapters();
  const gpu::Adapter& chosen = adapters[gpu::choose_device(infos_of(adapters), settings.device)];
  return with_matrix_units(std::make_shared<gpu::Context>(std::move(instance), chosen, settings, nullptr));
}

}  // namespace

std::string_view name_of(Tier tier) { return kTierNames.at(static_cast<std::size_t>(tier)); }

std::string_view name_of(DeviceKind kind) { return kKindNames.at(static_cast<std::size_t>(kind)); }

Tier parse_tier(std::string_view name) {
  const auto found = std::ranges::find(kTierNames, name);
  require(found != kTierNames.end(), "unknown tier '{}': the tiers are full, plain and minimum", name);
  return static_cast<Tier>(found - kTierNames.begin());
}

std::vector<DeviceInfo> Device::list() { return infos_of(gpu::Instance::open({})->adapters()); }

Device Device::shared(const DeviceOptions& options) {
  struct Entry {
    std::int64_t process;  ///< A forked child cannot use its parent's device.
    std::weak_ptr<gpu::Context> context;
  };
  static std::mutex mutex;
  static std::vector<Entry> entries;

  const gpu::Settings settings = resolve(options);
  const std::lock_guard lock(mutex);
  std::erase_if(entries, [](const Entry& entry) {
    return entry.context.expired() || entry.process != gpu::process_id();
  });
  for (const Entry& entry : entries) {
    auto context = entry.context.lock();
    if (context && !context->lost() && context->settings() == settings) return Device(std::move(context));
  }
  auto context = open(settings);
  entries.push_back({gpu::process_id(), context});
  return Device(std::move(context));
}

Device::Device(const DeviceOptions& options) : context_(open(resolve(options))) {}

const DeviceInfo& Device::info() const { return context_->adapter().info; }

const Capabilities& Device::capabilities() const { return context_->capabilities(); }

Tier Device::tier() const { return context_->settings().tier; }

bool Device::lost() const { return context_->lost(); }

DeviceUsage Device::usage() const {
  const gpu::Counters& counters = context_->counters();
  return {
      .allocated_bytes = counters.allocated_bytes,
      .peak_allocated_bytes = counters.peak_allocated_bytes,
      .live_objects = counters.live_objects,
      .allocations = counters.allocations,
      .shaders_compiled = counters.shaders_compiled,
      .pipelines_created = counters.pipelines_created,
      .recordings = counters.recordings,
      .submissions = counters.submissions,
      .waits = counters.waits,
  };
}

Device adopt_device(const VulkanDevice& device, const DeviceOptions& options) {
  require(device.instance != VK_NULL_HANDLE && device.physical_device != VK_NULL_HANDLE &&
              device.device != VK_NULL_HANDLE && device.queue != VK_NULL_HANDLE,
          "adopt_device: the instance, physical device, device and queue must all be given");
  require(device.api_version >= VK_API_VERSION_1_1,
          "adopt_device: the instance must be of Vulkan 1.1 or later");
  auto instance = std::make_unique<gpu::Instance>(device);
  std::vector<gpu::Adapter> adapters = instance->adapters();
  const auto adapter = std::ranges::find(adapters, device.physical_device, &gpu::Adapter::handle);
  require(adapter != adapters.end(),
          "adopt_device: the physical device is not a Vulkan 1.1 compute device of this instance");
  const auto families = gpu::queue_families(instance->functions(), adapter->handle);
  require(device.queue_family < families.size() &&
              (families[device.queue_family].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0,
          "adopt_device: queue family {} does not support compute", device.queue_family);
  adapter->queue_family = device.queue_family;
  return Device(with_matrix_units(
      std::make_shared<gpu::Context>(std::move(instance), *adapter, resolve(options), &device)));
}

VulkanDevice vulkan_handles(const Device& device) { return device.context().handles(); }

}  // namespace pumice
