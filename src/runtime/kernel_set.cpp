#include "runtime/kernel_set.h"

#include "base/fail.h"

namespace pumice::runtime {

void report_progress(const GraphOptions& options, const Progress& progress) {
  if (options.on_progress && !options.on_progress(progress)) {
    fail(ErrorKind::Interrupted, "interrupted while {}", progress.stage);
  }
}

void KernelSet::add(const kernels::Dispatch& dispatch) {
  if (indices_.try_emplace(dispatch.glsl, shaders_.size()).second) {
    shaders_.push_back({.name = dispatch.name, .glsl = dispatch.glsl});
  }
}

void KernelSet::start(const Device& device) { batch_.emplace(device, std::move(shaders_)); }

gpu::Pipeline KernelSet::get(const kernels::Dispatch& dispatch) {
  try {
    return batch_.value().get(indices_.at(dispatch.glsl));
  } catch (const Error& error) {
    failed_ = error.kind() == ErrorKind::Driver || error.kind() == ErrorKind::Unsupported;
    // The caller did not write this shader.
    if (error.kind() == ErrorKind::InvalidArgument) fail(ErrorKind::Internal, "{}", error.what());
    throw;
  }
}

void KernelSet::wait(const GraphOptions& options) {
  if (!options.on_progress) return;
  batch_.value().wait([&](std::size_t done, std::size_t total) {
    report_progress(options,
                    {"compiling", static_cast<std::int64_t>(done), static_cast<std::int64_t>(total)});
  });
}

}  // namespace pumice::runtime
