#include "passes/memory_plan.h"

#include <algorithm>
#include <map>

#include "passes/analysis.h"

namespace pumice::passes {
namespace {

struct Lifetime {
  std::size_t first = SIZE_MAX;
  std::size_t last = 0;
};

/// The addresses in use during one level, as ranges that do not touch.
class Occupancy {
 public:
  /// The lowest address from `start` on that this level does not rule out for `bytes`.
  std::int64_t first_fit(std::int64_t start, std::int64_t bytes) const {
    auto next = ends_.upper_bound(start);
    if (next != ends_.begin()) start = std::max(start, std::prev(next)->second);
    for (; next != ends_.end() && next->first < start + bytes; ++next) start = next->second;
    return start;
  }

  void take(std::int64_t start, std::int64_t end) {
    if (const auto after = ends_.find(end); after != ends_.end()) end = ends_.extract(after).mapped();
    const auto next = ends_.upper_bound(start);
    if (next != ends_.begin() && std::prev(next)->second == start) start = std::prev(next)->first;
    ends_[start] = end;
  }

 private:
  std::map<std::int64_t, std::int64_t> ends_;
};

void describe(Placement& placement, const ir::TensorInfo& tensor, const Capabilities& capabilities) {
  if (tensor.layout->storage != ir::Storage::Buffer) {
    const std::array<ir::Index, 3> extent = tensor.layout->image_extent(tensor.bounds);
    std::transform(extent.begin(), extent.end(), placement.image_extent.begin(),
                   [](const ir::Index& size) { return size.constant_term(); });
    return;
  }
  const std::int64_t most = kernels::piece_bytes(capabilities);
  for (std::int64_t left = kernels::buffer_bytes(tensor); left > 0; left -= most)
    placement.pieces.push_back({std::min(left, most)});
}

/// A folded tensor is known by the kernel that computes it and by what that reads.
void assign_keys(Schedule& schedule) {
  const auto key_of = [&](ir::TensorId tensor) -> Fingerprint& {
    return schedule.placements[static_cast<std::size_t>(tensor)].key;
  };
  for (ir::TensorId id = 0; id < std::ssize(schedule.graph.tensors); ++id) {
    const std::span<const std::byte> data = schedule.graph[id].data;
    key_of(id).add(reinterpret_cast<std::intptr_t>(data.data())).add(std::ssize(data));
  }
  for (const Dispatch& step : schedule.load_steps) {
    Fingerprint key;
    key.add(step.glsl);
    for (const kernels::Binding& binding : step.bindings) key.add(key_of(binding.tensor));
    for (const kernels::Binding& binding : step.bindings) {
      if (binding.written) key_of(binding.tensor) = key;
    }
  }
}

/// Largest first, each at the lowest address that is free throughout its life.
/// A piece of an intermediate tensor, and where it lies if all arenas are laid end to end.
struct Tenant {
  Placement::Piece* piece;
  Lifetime lifetime;
  std::int64_t bytes;
  std::int64_t start = 0;

  std::int64_t end() const { return start + bytes; }
};

/// Gives each in turn the lowest address that is free. Returns the highest end.
std::int64_t place_in_order(std::vector<Tenant>& tenants, std::size_t level_count, std::int64_t capacity) {
  std::vector<Occupancy> levels(level_count);
  std::int64_t top = 0;
  for (Tenant& tenant : tenants) {
    std::int64_t start = 0;
    for (std::int64_t tried = -1; tried != start;) {
      tried = start;
      for (std::size_t level = tenant.lifetime.first; level <= tenant.lifetime.last; ++level)
        start = levels[level].first_fit(start, tenant.bytes);
      if (start % capacity + tenant.bytes > capacity) start = (start / capacity + 1) * capacity;
    }
    tenant.start = start;
    for (std::size_t level = tenant.lifetime.first; level <= tenant.lifetime.last; ++level)
      levels[level].take(start, tenant.end());
    top = std::max(top, tenant.end());
  }
  return top;
}

/// Largest first. Where that needs much more than is ever alive, those that stick out go first in another
/// try.
std::vector<Tenant> place_tightly(std::vector<Tenant> tenants, const Schedule& schedule,
                                  std::int64_t capacity) {
  constexpr int kMostTries = 4;
  const std::int64_t enough = schedule.live_bytes + schedule.live_bytes / 32;
  std::ranges::stable_sort(tenants, std::greater(), &Tenant::bytes);
  std::vector<Tenant> best;
  std::int64_t lowest = INT64_MAX;
  for (int tries = 0; tries < kMostTries && lowest > enough; ++tries) {
    if (const std::int64_t top = place_in_order(tenants, schedule.levels.size(), capacity); top < lowest) {
      lowest = top;
      best = tenants;
    }
    std::stable_partition(tenants.begin(), tenants.end(),
                          [&](const Tenant& tenant) { return tenant.end() > enough; });
  }
  return best;
}

void place_intermediates(Schedule& schedule, const PerTensor<Lifetime>& lifetimes,
                         const Capabilities& capabilities) {
  // Whole cache lines, so that no vector load straddles two.
  const std::int64_t alignment = std::max<std::int64_t>(capabilities.binding_alignment, 256);
  const std::int64_t capacity =
      std::max(kernels::piece_bytes(capabilities),
               std::min<std::int64_t>(capabilities.max_allocation_bytes, 1 << 30) / alignment * alignment);
  std::vector<Tenant> tenants;
  std::vector<std::int64_t> live(schedule.levels.size());
  for (ir::TensorId id = 0; id < std::ssize(schedule.graph.tensors); ++id) {
    if (schedule.graph[id].role != ir::Role::Intermediate) continue;
    for (Placement::Piece& piece : schedule.placements[static_cast<std::size_t>(id)].pieces) {
      tenants.push_back({&piece, lifetimes[id], (piece.bytes + alignment - 1) / alignment * alignment});
      for (std::size_t level = lifetimes[id].first; level <= lifetimes[id].last; ++level)
        schedule.live_bytes = std::max(schedule.live_bytes, live[level] += piece.bytes);
    }
  }
  for (const Tenant& tenant : place_tightly(std::move(tenants), schedule, capacity)) {
    Placement::Piece& piece = *tenant.piece;
    piece.arena = static_cast<int>(tenant.start / capacity);
    piece.offset = tenant.start % capacity;
    const auto arena = static_cast<std::size_t>(piece.arena);
    schedule.arena_bytes.resize(std::max(schedule.arena_bytes.size(), arena + 1));
    schedule.arena_bytes[arena] = std::max(schedule.arena_bytes[arena], piece.offset + piece.bytes);
  }
}

/// Images cannot overlap as ranges of a buffer do, so only those of one shape and type are reused.
void recycle_images(Schedule& schedule, const PerTensor<Lifetime>& lifetimes) {
  const auto placement_of = [&](ir::TensorId id) -> Placement& {
    return schedule.placements[static_cast<std::size_t>(id)];
  };
  std::multimap<std::size_t, ir::TensorId> by_first_level;
  for (ir::TensorId id = 0; id < std::ssize(schedule.graph.tensors); ++id) {
    if (schedule.graph[id].role == ir::Role::Intermediate && placement_of(id).image_extent[0] != 0)
      by_first_level.emplace(lifetimes[id].first, id);
  }
  // The owners of each kind of image, by the last level that uses it.
  using Kind = std::tuple<std::array<std::int64_t, 3>, ir::Storage, DType>;
  std::map<Kind, std::multimap<std::size_t, ir::TensorId>> images;
  for (const auto& [first, id] : by_first_level) {
    Placement& placement = placement_of(id);
    auto& owners =
        images[{placement.image_extent, schedule.graph[id].layout->storage, schedule.graph[id].dtype}];
    if (!owners.empty() && owners.begin()->first < first)
      placement.reuses_image = owners.extract(owners.begin()).mapped();
    owners.emplace(lifetimes[id].last, placement.reuses_image.value_or(id));
  }
}

}  // namespace

void plan_memory(Schedule& schedule, const Capabilities& capabilities) {
  const ir::Graph& graph = schedule.graph;
  schedule.placements.resize(graph.tensors.size());
  PerTensor<Lifetime> lifetimes(graph);
  PerTensor<bool> used(graph);
  for (const Dispatch& step : schedule.load_steps) {
    for (const kernels::Binding& binding : step.bindings) used[binding.tensor] = true;
  }
  for (std::size_t level = 0; level < schedule.levels.size(); ++level) {
    for (const Dispatch& dispatch : schedule.levels[level]) {
      for (const kernels::Binding& binding : dispatch.bindings) {
        used[binding.tensor] = schedule.placements[static_cast<std::size_t>(binding.tensor)].kept = true;
        lifetimes[binding.tensor] = {std::min(lifetimes[binding.tensor].first, level), level};
      }
    }
  }
  for (ir::TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    if (used[id]) describe(schedule.placements[static_cast<std::size_t>(id)], graph[id], capabilities);
  }
  assign_keys(schedule);
  place_intermediates(schedule, lifetimes, capabilities);
  recycle_images(schedule, lifetimes);
}

}  // namespace pumice::passes
