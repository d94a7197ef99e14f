#include "formats/operator_names.h"

#include <array>
#include <string>

#include "runtime/aliasing.h"

namespace pumice::formats {
namespace {

bool is_view_stem(std::string_view stem) {
  return runtime::aliasing_of("aten." + std::string(stem)) != runtime::Aliasing::None;
}

}  // namespace

std::string_view stem_of(std::string_view name) {
  for (const std::string_view prefix : {"torch.ops.", "aten.", "aten::"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return name.substr(0, name.rfind('.'));
}

bool is_in_place(std::string_view name) {
  const std::string_view stem = stem_of(name);
  if (name.starts_with("_operator.")) return false;
  return stem.ends_with("__") ? stem.starts_with("__i")
                              : stem.ends_with('_') && !is_view_stem(stem.substr(0, stem.size() - 1));
}

std::span<const std::size_t> mutated_arguments(std::string_view name) {
  static constexpr std::array<std::size_t, 1> kSelf = {0};
  static constexpr std::array<std::size_t, 1> kCache = {1};
  static constexpr std::array<std::size_t, 2> kKeyAndValueCaches = {3, 4};
  const std::string_view stem = stem_of(name);
  if (stem.ends_with("update_cache") || stem.ends_with("update_cache_with_indices")) return kCache;
  if (stem.ends_with("sdpa_with_kv_cache")) return kKeyAndValueCaches;
  return is_in_place(name) ? kSelf : std::span<const std::size_t>();
}

bool may_return_view(std::string_view name) {
  const std::string_view stem = stem_of(name);
  return is_view_stem(stem.substr(0, stem.find_last_not_of('_') + 1));
}

}  // namespace pumice::formats
