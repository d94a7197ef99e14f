#include "runtime/weight_loader.h"

#include <algorithm>
#include <cstring>

namespace pumice::runtime {
namespace {

/// Load steps hold their scratch tensors until their batch is done, so a batch ends after this much traffic
/// too.
constexpr double kMostStepBytesInBatch = 256 << 20;

std::size_t at(ir::TensorId tensor) { return static_cast<std::size_t>(tensor); }

}  // namespace

WeightLoader::WeightLoader(const passes::Schedule& schedule, Workspace& workspace, KernelSet& kernels)
    : schedule_(schedule), workspace_(workspace), kernels_(kernels), weights_(schedule.placements.size()) {
  for (const passes::Dispatch* step : find_missing()) kernels.add(*step);
}

bool WeightLoader::is_weight(std::size_t tensor) const {
  const ir::Role role = schedule_.graph.tensors[tensor].role;
  return schedule_.placements[tensor].kept && (role == ir::Role::Constant || role == ir::Role::Folded);
}

const TensorMemory* WeightLoader::memory(ir::TensorId tensor) const {
  return weights_[at(tensor)] ? weights_[at(tensor)]->memory.get() : nullptr;
}

std::vector<const passes::Dispatch*> WeightLoader::find_missing() {
  missing_.assign(weights_.size(), false);
  for (std::size_t tensor = 0; tensor < weights_.size(); ++tensor) {
    if (!is_weight(tensor) || weights_[tensor]) continue;
    weights_[tensor] =
        workspace_.weights->find(workspace_.allocator.device(), schedule_.placements[tensor].key);
    missing_[tensor] = !weights_[tensor];
  }
  std::vector<const passes::Dispatch*> steps;
  for (auto step = schedule_.load_steps.rbegin(); step != schedule_.load_steps.rend(); ++step) {
    const auto makes_missing = [&](const kernels::Binding& binding) {
      return binding.written && missing_[at(binding.tensor)];
    };
    if (std::ranges::none_of(step->bindings, makes_missing)) continue;
    steps.push_back(&*step);
    for (const kernels::Binding& binding : step->bindings)
      missing_[at(binding.tensor)] = !weights_[at(binding.tensor)];
  }
  std::ranges::reverse(steps);
  return steps;
}

const SharedMemory& WeightLoader::provide(ir::TensorId tensor, Uploader& uploader) {
  if (weights_[at(tensor)]) return weights_[at(tensor)]->memory;
  SharedMemory& memory = in_progress_[at(tensor)];
  if (memory) return memory;
  const ir::TensorInfo& info = schedule_.graph[tensor];
  memory = workspace_.allocator.tensor(schedule_.placements[at(tensor)], info);
  if (info.role == ir::Role::Constant) {
    const ConstantData* data = workspace_.constant_at(info.data.data());
    uploader.upload(info.data, *memory, data != nullptr ? data->on_uploaded : nullptr);
  }
  return memory;
}

void WeightLoader::run_step(const passes::Dispatch& step, Uploader& uploader) {
  std::vector<gpu::Binding> bindings(kernels::kFirstTensorBinding, workspace_.placeholder);
  bindings[kernels::kStatusBinding] = workspace_.status;
  if (!step.parameters.empty()) {
    std::vector<std::int32_t> words;
    for (const ir::Index& parameter : step.parameters)
      words.push_back(static_cast<std::int32_t>(parameter.constant_term()));
    const std::span<const std::byte> bytes = std::as_bytes(std::span(words));
    const gpu::Buffer parameters =
        workspace_.allocator.buffer(round_up(std::ssize(bytes), 16), gpu::Memory::Parameters);
    std::ranges::copy(bytes, parameters.host().begin());
    bindings[kernels::kParameterBinding] = parameters;
  }
  for (const kernels::Binding& binding : step.bindings) {
    bindings.push_back(
        binding_for(provide(binding.tensor, uploader).get(), binding.piece, workspace_.placeholder));
  }
  gpu::Groups groups;
  std::ranges::transform(step.groups, groups.begin(), [](const ir::Index& count) {
    return static_cast<std::uint32_t>(count.constant_term());
  });
  const gpu::Pipeline pipeline = kernels_.get(step);
  uploader.commands().barrier();
  uploader.commands().dispatch(pipeline, bindings, groups);
}

void WeightLoader::load() {
  const std::scoped_lock lock(workspace_.weights->loading);
  const std::vector<const passes::Dispatch*> steps = find_missing();
  in_progress_.assign(weights_.size(), nullptr);

  std::int64_t total_bytes = 0;
  std::vector<ir::TensorId> plain_uploads;
  for (std::size_t tensor = 0; tensor < missing_.size(); ++tensor) {
    const ir::TensorInfo& info = schedule_.graph.tensors[tensor];
    if (!missing_[tensor] || info.role != ir::Role::Constant) continue;
    total_bytes += round_up(std::ssize(info.data), 16);
    if (is_weight(tensor)) plain_uploads.push_back(static_cast<ir::TensorId>(tensor));
  }
  std::vector<const passes::Dispatch*> last_use(weights_.size());
  for (const passes::Dispatch* step : steps) {
    for (const kernels::Binding& binding : step->bindings) last_use[at(binding.tensor)] = step;
  }

  const GraphOptions& options = workspace_.options;
  Uploader uploader(workspace_.allocator, total_bytes,
                    {options.prepack_initial_threshold_nbytes, options.prepack_threshold_nbytes});
  Progress progress{"loading", 0, std::ssize(plain_uploads) + std::ssize(steps)};
  const auto advance = [&] {
    ++progress.done;
    report_progress(options, progress);
  };
  // These need no pipeline, so they go first, while the others compile.
  for (const ir::TensorId tensor : plain_uploads) {
    provide(tensor, uploader);
    advance();
  }
  double step_bytes = 0;
  for (const passes::Dispatch* step : steps) {
    run_step(*step, uploader);
    for (const kernels::Binding& binding : step->bindings) {
      if (last_use[at(binding.tensor)] == step && !is_weight(at(binding.tensor)))
        in_progress_[at(binding.tensor)] = {};
    }
    if ((step_bytes += step->bytes) > kMostStepBytesInBatch) {
      uploader.submit();
      step_bytes = 0;
    }
    advance();
  }
  uploader.finish();
  workspace_.check_status();

  GraphStats& totals = workspace_.totals;
  totals.prepack_batches += uploader.batches();
  totals.peak_prepack_staging_bytes =
      std::max(totals.peak_prepack_staging_bytes, uploader.peak_staging_bytes());
  const Device& device = workspace_.allocator.device();
  for (std::size_t tensor = 0; tensor < weights_.size(); ++tensor) {
    if (!in_progress_[tensor]) continue;
    // Two tensors of one schedule may have equal contents.
    const Fingerprint key = schedule_.placements[tensor].key;
    weights_[tensor] = workspace_.weights->find(device, key);
    if (weights_[tensor]) continue;
    weights_[tensor] = std::make_shared<const WeightCache::Weight>(
        WeightCache::Weight{std::move(in_progress_[tensor]), workspace_.constants_owner});
    workspace_.weights->insert(device, key, weights_[tensor]);
  }
  in_progress_ = {};
}

}  // namespace pumice::runtime
