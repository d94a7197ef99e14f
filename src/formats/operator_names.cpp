#include "formats/operator_names.h"

#include <algorithm>
#include <array>

namespace pumice::formats {

std::string_view stem_of(std::string_view name) {
  for (const std::string_view prefix : {"torch.ops.", "aten.", "aten::"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return name.substr(0, name.rfind('.'));
}

bool is_in_place(std::string_view name) {
  const std::string_view stem = stem_of(name);
  if (name.starts_with("_operator.")) return false;
  return stem.ends_with("__") ? stem.starts_with("__i") : stem.ends_with('_') && stem != "detach_";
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
  static constexpr auto kViews = std::to_array<std::string_view>(
      {"alias",   "as_strided", "chunk",     "detach",    "detach_",  "diagonal",  "expand", "expand_as",
       "flatten", "movedim",    "narrow",    "permute",   "reshape",  "select",    "slice",  "split",
       "squeeze", "t",          "transpose", "unbind",    "unflatten", "unsqueeze", "view",   "view_as",
       "split_with_sizes"});
  return is_in_place(name) || std::ranges::find(kViews, stem_of(name)) != kViews.end();
}

}  // namespace pumice::formats
