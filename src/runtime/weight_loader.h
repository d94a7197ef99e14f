#pragma once

#include "runtime/kernel_set.h"
#include "runtime/uploader.h"
#include "runtime/workspace.h"

namespace pumice::runtime {

/// Provides the constant and folded tensors that a schedule's runs use: from the weight store, or else by
/// uploading constants and running load steps. Tensors that only load steps need are freed as soon as those
/// have run.
class WeightLoader {
 public:
  /// Adds to `kernels` those of the load steps that must run.
  WeightLoader(const passes::Schedule& schedule, Workspace& workspace, KernelSet& kernels);

  void load();
  /// Null for tensors of other roles.
  const TensorMemory* memory(ir::TensorId tensor) const;

 private:
  /// Takes what the store has, and returns the steps that make the rest.
  std::vector<const passes::Dispatch*> find_missing();
  const SharedMemory& provide(ir::TensorId tensor, Uploader& uploader);
  void run_step(const passes::Dispatch& step, Uploader& uploader);
  bool is_weight(std::size_t tensor) const;

  const passes::Schedule& schedule_;
  Workspace& workspace_;
  KernelSet& kernels_;
  /// All three are indexed by tensor id.
  std::vector<std::shared_ptr<const WeightCache::Weight>> weights_;
  std::vector<SharedMemory> in_progress_;
  std::vector<bool> missing_;
};

}  // namespace pumice::runtime
