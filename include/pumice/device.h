#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pumice/capabilities.h"
#include "pumice/export.h"

namespace pumice {

namespace gpu {
class Context;
}

/// How much of a device Pumice may use. The lower tiers make a large GPU behave like a small one.
enum class Tier : std::uint8_t {
  Full,     ///< Everything that the device offers.
  Plain,    ///< No matrix units.
  Minimum,  ///< Vulkan 1.1 with no optional feature, at the default limits of `Capabilities`.
};

/// In order of preference.
enum class DeviceKind : std::uint8_t { Discrete, Integrated, Virtual, Other, Cpu };

PUMICE_API std::string_view name_of(Tier tier);  ///< "full", "plain" or "minimum".
PUMICE_API std::string_view name_of(
    DeviceKind kind);  ///< "discrete", "integrated", "virtual", "other", "cpu".
PUMICE_API Tier parse_tier(std::string_view name);

struct DeviceInfo {
  int index = 0;
  std::string name;
  DeviceKind kind = DeviceKind::Other;
  std::string driver;          ///< Its name and version.
  std::string vulkan_version;  ///< Such as "1.4.341".
  std::uint32_t vendor_id = 0;
  std::int64_t memory_bytes = 0;  ///< The largest heap of device memory.
};

/// An option left unset takes its value from the environment variable named beside it.
struct DeviceOptions {
  /// An index from `Device::list`, or part of a device's name in any case. Empty picks the best.
  /// PUMICE_DEVICE
  std::string device{};
  /// The default is `Tier::Full`. PUMICE_TIER
  std::optional<Tier> tier{};
  /// Runs under Vulkan's validation layer, and turns each of its messages into an error. PUMICE_VALIDATE=1
  std::optional<bool> validate{};
  /// Fills fresh memory with NaNs, to expose reads of memory that nothing wrote. PUMICE_POISON=1
  std::optional<bool> poison{};
  /// Where compiled kernels are kept; by default `pumice` in the user's cache folder. An empty path, or "off"
  /// in the variable, turns the cache off. PUMICE_CACHE_DIR
  std::optional<std::filesystem::path> cache_directory{};

  bool operator==(const DeviceOptions&) const = default;
};

/// What Pumice holds on a device now, and what it has done there so far.
struct DeviceUsage {
  std::int64_t allocated_bytes = 0;  ///< In buffers and images, host-visible ones included.
  std::int64_t peak_allocated_bytes = 0;
  std::int64_t live_objects = 0;  ///< Vulkan objects of every kind.

  std::int64_t allocations = 0;
  std::int64_t shaders_compiled = 0;  ///< From GLSL; a shader found in the cache does not count.
  std::int64_t pipelines_created = 0;
  std::int64_t recordings = 0;
  std::int64_t submissions = 0;
  std::int64_t waits = 0;
};

/// A Vulkan device, opened for compute. Copies share it; it closes when the last copy, graph and model are
/// gone. Every member may be called from any thread.
class PUMICE_API Device {
 public:
  /// The devices that can run Pumice. Throws a NoDevice error, with advice, if there is none.
  static std::vector<DeviceInfo> list();

  /// The device that is already open with these options, unless it was lost; otherwise a new one.
  static Device shared(const DeviceOptions& options = {});

  /// Opens a device of the caller's own. To use the application's VkDevice, see "pumice/vulkan.h".
  explicit Device(const DeviceOptions& options = {});

  const DeviceInfo& info() const;
  const Capabilities& capabilities() const;  ///< After the tier's mask.
  Tier tier() const;
  DeviceUsage usage() const;

  /// After a DeviceLost error nothing runs here again: open a new device, and load the models again.
  bool lost() const;

  bool operator==(const Device&) const = default;

  /// For Pumice's own layers.
  explicit Device(std::shared_ptr<gpu::Context> context) : context_(std::move(context)) {}
  gpu::Context& context() const { return *context_; }

 private:
  std::shared_ptr<gpu::Context> context_;
};

}  // namespace pumice
