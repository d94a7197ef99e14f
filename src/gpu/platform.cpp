#include "gpu/platform.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace pumice::gpu {
namespace {

std::atomic<bool>& exiting() {
  static std::atomic<bool> flag = false;
  return flag;
}

}  // namespace

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

void watch_for_exit() {
  std::atexit([] { exiting() = true; });
}

bool drivers_are_alive() { return !exiting(); }

void trim_heap() {
#ifdef __GLIBC__
  using Clock = std::chrono::steady_clock;
  constexpr int kRestsPerTrim = 20;
  static std::mutex trimming;
  static Clock::time_point next;
  const std::unique_lock lock(trimming, std::try_to_lock);
  const Clock::time_point start = Clock::now();
  if (!lock || start < next) return;
  malloc_trim(0);
  next = start + kRestsPerTrim * (Clock::now() - start);
#endif
}

#ifdef _WIN32

void* library_symbol(const std::filesystem::path& library, const char* symbol) {
  const HMODULE module = LoadLibraryW(library.c_str());
  return module == nullptr ? nullptr : reinterpret_cast<void*>(GetProcAddress(module, symbol));
}

std::filesystem::path user_cache_directory() { return environment_variable("LOCALAPPDATA").value_or(""); }

bool make_private_directory(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);  // It inherits the access list of the user's profile.
  return !error;
}

std::int64_t process_id() { return GetCurrentProcessId(); }

#else

void* library_symbol(const std::filesystem::path& library, const char* symbol) {
  void* module = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  return module == nullptr ? nullptr : dlsym(module, symbol);
}

std::filesystem::path user_cache_directory() {
  if (const auto cache = environment_variable("XDG_CACHE_HOME")) return *cache;
  if (const auto home = environment_variable("HOME")) return std::filesystem::path(*home) / ".cache";
  return {};
}

bool make_private_directory(const std::filesystem::path& path) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  mkdir(path.c_str(), S_IRWXU);
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::int64_t process_id() { return getpid(); }

#endif

}  // namespace pumice::gpu
