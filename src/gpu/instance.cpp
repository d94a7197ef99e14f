#include "gpu/instance.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <utility>

#include "base/fail.h"
#include "gpu/platform.h"

namespace pumice::gpu {
namespace {

constexpr const char* kValidationLayer = "VK_LAYER_KHRONOS_validation";
constexpr const char* kLoaderNames[] = {"libvulkan.so.1", "libvulkan.so", "libvulkan.1.dylib",
                                        "libMoltenVK.dylib", "vulkan-1.dll"};

/// Looks in the environment that Pumice was built in, if it was built in one.
void* environment_symbol([[maybe_unused]] const char* library, [[maybe_unused]] const char* symbol) {
#ifdef PUMICE_ENVIRONMENT_PREFIX
  return library_symbol(std::filesystem::path(PUMICE_ENVIRONMENT_PREFIX) / "lib" / library, symbol);
#else
  return nullptr;
#endif
}

PFN_vkGetInstanceProcAddr open_loader() {
  constexpr const char* kEntry = "vkGetInstanceProcAddr";
  void* entry = nullptr;
  if (const auto named = environment_variable("PUMICE_VULKAN_LOADER")) {
    entry = library_symbol(*named, kEntry);
  } else {
    for (const char* name : kLoaderNames) {
      if (entry == nullptr) entry = library_symbol(name, kEntry);
      if (entry == nullptr) entry = environment_symbol(name, kEntry);
    }
  }
  if (entry == nullptr) {
    fail(ErrorKind::NoDevice,
         "the Vulkan loader was not found. Install it (libvulkan1 on Debian and Ubuntu, vulkan-loader on "
         "Fedora, libvulkan-loader on conda-forge, the Vulkan SDK on macOS), or set PUMICE_VULKAN_LOADER to "
         "its path");
  }
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
}

template <typename Function>
Function loader_function(PFN_vkGetInstanceProcAddr loader, const char* name) {
  return reinterpret_cast<Function>(loader(VK_NULL_HANDLE, name));
}

std::uint32_t loader_version(PFN_vkGetInstanceProcAddr loader) {
  std::uint32_t version = VK_API_VERSION_1_0;
  const auto query = loader_function<PFN_vkEnumerateInstanceVersion>(loader, "vkEnumerateInstanceVersion");
  if (query != nullptr) query(&version);
  if (version < VK_API_VERSION_1_1) {
    fail(ErrorKind::NoDevice, "the Vulkan loader supports only Vulkan 1.0; Pumice needs 1.1");
  }
  return version;
}

DeviceKind kind_of(VkPhysicalDeviceType type) {
  switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return DeviceKind::Discrete;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return DeviceKind::Integrated;
    case VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU: return DeviceKind::Virtual;
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return DeviceKind::Cpu;
    default: return DeviceKind::Other;
  }
}

std::string driver_name(const InstanceFunctions& vk, const Adapter& adapter, std::uint32_t driver_version) {
  if (adapter.api_version < VK_API_VERSION_1_2 &&
      !has_extension(adapter.extensions, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME)) {
    return fmt::format("version {:#x}", driver_version);
  }
  auto driver =
      structure<VkPhysicalDeviceDriverProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
  auto properties = structure<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
  properties.pNext = &driver;
  vk.vkGetPhysicalDeviceProperties2(adapter.handle, &properties);
  return fmt::format("{} {}", driver.driverName, driver.driverInfo);
}

std::int64_t largest_device_heap(const InstanceFunctions& vk, VkPhysicalDevice device) {
  VkPhysicalDeviceMemoryProperties memory{};
  vk.vkGetPhysicalDeviceMemoryProperties(device, &memory);
  VkDeviceSize largest = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) largest = std::max(largest, heap.size);
  }
  return static_cast<std::int64_t>(largest);
}

/// A family without graphics is preferred: its dispatches follow each other sooner.
std::optional<std::uint32_t> compute_family(const InstanceFunctions& vk, VkPhysicalDevice device) {
  const auto families = queue_families(vk, device);
  std::optional<std::uint32_t> found;
  for (std::uint32_t index = 0; index < families.size(); ++index) {
    const VkQueueFamilyProperties& family = families[index];
    if ((family.queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
    if ((family.queueFlags & VK_QUEUE_GRAPHICS_BIT) == 0 && family.timestampValidBits > 0) return index;
    if (!found) found = index;
  }
  return found;
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

}  // namespace

std::unique_ptr<Instance> Instance::open(const Options& options) {
  const PFN_vkGetInstanceProcAddr loader = open_loader();
  std::unique_ptr<Instance> instance(new Instance(loader, options, nullptr));
  const std::vector<Adapter> adapters = instance->adapters();
  if (std::ranges::any_of(adapters, [](const Adapter& each) { return each.info.kind != DeviceKind::Cpu; })) {
    return instance;
  }
  if (!environment_variable("VK_DRIVER_FILES") && !environment_variable("VK_ICD_FILENAMES")) {
    if (void* lavapipe = environment_symbol("libvulkan_lvp.so", "vk_icdGetInstanceProcAddr")) {
      std::unique_ptr<Instance> fallback(new Instance(loader, options, lavapipe));
      if (!fallback->adapters().empty()) return fallback;
    }
  }
  if (!adapters.empty()) return instance;
  fail(ErrorKind::NoDevice,
       "no Vulkan 1.1 device was found. Install your GPU's Vulkan driver, or lavapipe to run on the CPU "
       "(mesa-vulkan-drivers on Debian and Ubuntu), and check VK_DRIVER_FILES if it is set. In a container, "
       "NVIDIA's driver also needs the EGL libraries (libegl1) and NVIDIA_DRIVER_CAPABILITIES=all");
}

Instance::Instance(PFN_vkGetInstanceProcAddr loader, const Options& options, void* only_driver)
    : owned_(true), api_version_(std::min(loader_version(loader), options.api_version)) {
  const auto list_extensions = loader_function<PFN_vkEnumerateInstanceExtensionProperties>(
      loader, "vkEnumerateInstanceExtensionProperties");
  const auto available = enumerate<VkExtensionProperties>(
      [&](std::uint32_t* count, auto* items) { return list_extensions(nullptr, count, items); });

  auto application = structure<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "Pumice";
  application.apiVersion = api_version_;
  auto info = structure<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;
  std::vector<const char*> extensions;
  if (has_extension(available, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME)) {
    extensions.push_back(VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
  }

  auto driver =
      structure<VkDirectDriverLoadingInfoLUNARG>(VK_STRUCTURE_TYPE_DIRECT_DRIVER_LOADING_INFO_LUNARG);
  driver.pfnGetInstanceProcAddr = reinterpret_cast<PFN_vkGetInstanceProcAddrLUNARG>(only_driver);
  auto drivers =
      structure<VkDirectDriverLoadingListLUNARG>(VK_STRUCTURE_TYPE_DIRECT_DRIVER_LOADING_LIST_LUNARG);
  drivers.mode = VK_DIRECT_DRIVER_LOADING_MODE_EXCLUSIVE_LUNARG;
  drivers.driverCount = 1;
  drivers.pDrivers = &driver;
  if (only_driver != nullptr) {
    if (!has_extension(available, VK_LUNARG_DIRECT_DRIVER_LOADING_EXTENSION_NAME)) return;
    extensions.push_back(VK_LUNARG_DIRECT_DRIVER_LOADING_EXTENSION_NAME);
    info.pNext = &drivers;
  }

  const VkBool32 on = VK_TRUE;
  const VkBool32 off = VK_FALSE;
  const VkLayerSettingEXT settings[] = {
      {kValidationLayer, "validate_sync", VK_LAYER_SETTING_TYPE_BOOL32_EXT, 1, &on},
      {kValidationLayer, "syncval_shader_accesses_heuristic", VK_LAYER_SETTING_TYPE_BOOL32_EXT, 1, &on},
      {kValidationLayer, "enable_message_limit", VK_LAYER_SETTING_TYPE_BOOL32_EXT, 1, &off},
  };
  const VkLayerSettingsCreateInfoEXT layer_settings = {VK_STRUCTURE_TYPE_LAYER_SETTINGS_CREATE_INFO_EXT,
                                                       info.pNext, std::size(settings), settings};
  if (options.validate) {
    extensions.push_back(VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
    info.pNext = &layer_settings;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &kValidationLayer;
  }
  info.enabledExtensionCount = static_cast<std::uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();

  VkInstance created = VK_NULL_HANDLE;
  const auto create = loader_function<PFN_vkCreateInstance>(loader, "vkCreateInstance");
  const VkResult result = create(&info, nullptr, &created);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER || result == VK_ERROR_INITIALIZATION_FAILED) return;
  if (result == VK_ERROR_LAYER_NOT_PRESENT) {
    fail(ErrorKind::Unsupported,
         "validation was asked for, but {} did not load. Install the Vulkan validation layers, or add the "
         "folder of their manifest to VK_ADD_LAYER_PATH",
         kValidationLayer);
  }
  check(result, "create a Vulkan instance");
  handle_ = created;
  functions_ = load_functions(loader, handle_);
  if (options.validate) listen_to_validation();
}

Instance::Instance(const VulkanDevice& adopted)
    : handle_(adopted.instance),
      api_version_(adopted.api_version),
      functions_(load_functions(
          adopted.get_instance_proc_addr != nullptr ? adopted.get_instance_proc_addr : open_loader(),
          handle_)) {}

Instance::~Instance() {
  if (!messages_.empty()) std::fprintf(stderr, "Vulkan validation failed:%s\n", messages_.c_str());
  if (!owned_ || handle_ == VK_NULL_HANDLE || !drivers_are_alive()) return;
  if (messenger_ != VK_NULL_HANDLE) functions_.vkDestroyDebugUtilsMessengerEXT(handle_, messenger_, nullptr);
  functions_.vkDestroyInstance(handle_, nullptr);
}

void Instance::listen_to_validation() {
  auto info =
      structure<VkDebugUtilsMessengerCreateInfoEXT>(VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT);
  info.messageSeverity =
      VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT;
  info.messageType =
      VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT;
  info.pUserData = this;
  info.pfnUserCallback = [](VkDebugUtilsMessageSeverityFlagBitsEXT, VkDebugUtilsMessageTypeFlagsEXT,
                            const VkDebugUtilsMessengerCallbackDataEXT* data, void* user) -> VkBool32 {
    constexpr std::size_t kEnoughBytes = 8192;
    auto& instance = *static_cast<Instance*>(user);
    const std::lock_guard lock(instance.messages_mutex_);
    if (instance.messages_.size() < kEnoughBytes) instance.messages_.append("\n").append(data->pMessage);
    return VK_FALSE;
  };
  check(functions_.vkCreateDebugUtilsMessengerEXT(handle_, &info, nullptr, &messenger_),
        "listen to the validation layer");
}

void Instance::throw_validation_messages() {
  if (messenger_ == VK_NULL_HANDLE) return;
  const std::lock_guard lock(messages_mutex_);
  if (!messages_.empty())
    fail(ErrorKind::Internal, "Vulkan validation failed:{}", std::exchange(messages_, {}));
}

std::vector<Adapter> Instance::adapters() const {
  if (handle_ == VK_NULL_HANDLE) return {};
  const InstanceFunctions& vk = functions_;
  std::vector<Adapter> adapters;
  const auto devices = enumerate<VkPhysicalDevice>([&](std::uint32_t* count, auto* items) {
    return vk.vkEnumeratePhysicalDevices(handle_, count, items);
  });
  for (VkPhysicalDevice device : devices) {
    VkPhysicalDeviceProperties properties{};
    vk.vkGetPhysicalDeviceProperties(device, &properties);
    const std::uint32_t version = properties.apiVersion;
    const auto family = compute_family(vk, device);
    if (version < VK_API_VERSION_1_1 || !family) continue;

    Adapter adapter;
    adapter.handle = device;
    adapter.queue_family = *family;
    adapter.api_version = std::min(version, api_version_);
    adapter.extensions = enumerate<VkExtensionProperties>([&](std::uint32_t* count, auto* items) {
      return vk.vkEnumerateDeviceExtensionProperties(device, nullptr, count, items);
    });
    adapter.info = {
        .index = static_cast<int>(adapters.size()),
        .name = properties.deviceName,
        .kind = kind_of(properties.deviceType),
        .driver = driver_name(vk, adapter, properties.driverVersion),
        .vulkan_version = fmt::format("{}.{}.{}", VK_API_VERSION_MAJOR(version),
                                      VK_API_VERSION_MINOR(version), VK_API_VERSION_PATCH(version)),
        .vendor_id = properties.vendorID,
        .memory_bytes = largest_device_heap(vk, device),
    };
    adapters.push_back(std::move(adapter));
  }
  return adapters;
}

std::size_t choose_device(const std::vector<DeviceInfo>& devices, const std::string& wanted) {
  // A short number is an index; a long one, such as 4090, is part of a name.
  const bool by_index = !wanted.empty() && wanted.size() <= 2 &&
                        std::ranges::all_of(wanted, [](char each) { return each >= '0' && each <= '9'; });
  const auto rank = [](const DeviceInfo& device) { return std::pair(device.kind, -device.memory_bytes); };
  std::optional<std::size_t> best;
  std::string choices;
  for (std::size_t position = 0; position < devices.size(); ++position) {
    const DeviceInfo& device = devices[position];
    choices += fmt::format("{}{}: {}", choices.empty() ? "" : "; ", device.index, device.name);
    const bool matches = by_index ? device.index == std::stoi(wanted)
                                  : lower_case(device.name).find(lower_case(wanted)) != std::string::npos;
    if (matches && (!best || rank(device) < rank(devices[*best]))) best = position;
  }
  if (!best) fail(ErrorKind::NoDevice, "no device matches '{}'. The devices are {}", wanted, choices);
  return *best;
}

}  // namespace pumice::gpu
