#include "runtime/weight_cache.h"

#include "pumice/graph_options.h"

namespace pumice::runtime {
namespace {

Fingerprint on_device(Fingerprint key, const Device& device) {
  return key.add(static_cast<std::int64_t>(reinterpret_cast<std::intptr_t>(&device.context())));
}

}  // namespace

std::shared_ptr<const WeightCache::Weight> WeightCache::find(const Device& device, Fingerprint key) {
  const std::scoped_lock lock(mutex_);
  const auto found = weights_.find(on_device(key, device));
  return found == weights_.end() ? nullptr : found->second.lock();
}

void WeightCache::insert(const Device& device, Fingerprint key, const std::shared_ptr<const Weight>& weight) {
  const std::scoped_lock lock(mutex_);
  if (weights_.size() >= prune_at_) {
    std::erase_if(weights_, [](const auto& entry) { return entry.second.expired(); });
    prune_at_ = 2 * weights_.size() + 1;
  }
  weights_[on_device(key, device)] = weight;
}

std::int64_t WeightCache::device_bytes() {
  const std::scoped_lock lock(mutex_);
  std::int64_t total = 0;
  for (const auto& [key, entry] : weights_) {
    if (const auto weight = entry.lock()) total += weight->memory->bytes();
  }
  return total;
}

}  // namespace pumice::runtime

namespace pumice {

WeightStore::WeightStore() : cache_(std::make_shared<runtime::WeightCache>()) {}

std::int64_t WeightStore::device_bytes() const { return cache_->device_bytes(); }

}  // namespace pumice
