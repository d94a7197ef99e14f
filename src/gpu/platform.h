#pragma once

// The few things that this layer needs from the operating system.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace pumice::gpu {

/// Unset and empty are the same.
std::optional<std::string> environment_variable(const char* name);

/// Finds `symbol` in a shared library, or returns null. The library stays loaded: drivers leave threads
/// behind.
void* library_symbol(const std::filesystem::path& library, const char* symbol);

/// Where this user's programs keep caches; empty if unknown.
std::filesystem::path user_cache_directory();

/// Creates a folder that only this user can enter. False if that fails, or if another user could write to it.
bool make_private_directory(const std::filesystem::path& path);

std::int64_t process_id();

/// Asks the C library to give free pages back to the system. A call does nothing if the last was so recent
/// that more than a few percent of one thread's time would go to this.
void trim_heap();

/// Call after opening each device. At exit, what the driver and its layers set up for it is torn down before
/// the application's older statics, so from then on `drivers_are_alive` is false and Vulkan objects are left
/// to the system.
void watch_for_exit();
bool drivers_are_alive();

}  // namespace pumice::gpu
