#pragma once

#include <mutex>
#include <unordered_map>

#include "runtime/tensor_memory.h"

namespace pumice::runtime {

/// What a WeightStore names. It only finds weights: the plans that use one keep it alive.
class WeightCache {
 public:
  struct Weight {
    SharedMemory memory;
    /// Keys are made from addresses, which must not be reused while the weight can be found.
    std::shared_ptr<const void> data_owner;
  };

  std::shared_ptr<const Weight> find(const Device& device, Fingerprint key);
  void insert(const Device& device, Fingerprint key, const std::shared_ptr<const Weight>& weight);
  std::int64_t device_bytes();

  /// Held while loading, so that two instances that start together do not both pack the same weights.
  std::mutex loading;

 private:
  std::mutex mutex_;
  std::unordered_map<Fingerprint, std::weak_ptr<const Weight>, Fingerprint::Hash> weights_;
  std::size_t prune_at_ = 0;
};

}  // namespace pumice::runtime
