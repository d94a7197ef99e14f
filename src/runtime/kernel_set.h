#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>

#include "gpu/pipeline.h"
#include "kernels/dispatch.h"
#include "pumice/graph_options.h"

namespace pumice::runtime {

/// Tells `options.on_progress`, and throws if it says to stop.
void report_progress(const GraphOptions& options, const Progress& progress);

/// The distinct generated kernels of a plan, compiled in the background in the order in which they were
/// added.
class KernelSet {
 public:
  /// `dispatch` must outlive the set.
  void add(const kernels::Dispatch& dispatch);
  void start(const Device& device);
  /// Waits for this kernel alone.
  gpu::Pipeline get(const kernels::Dispatch& dispatch);
  void wait(const GraphOptions& options);

  /// Whether an error came from creating a pipeline, so that simpler kernels may help.
  bool failed() const { return failed_; }
  const std::unordered_map<std::string_view, std::size_t>& sources() const { return indices_; }

 private:
  std::unordered_map<std::string_view, std::size_t> indices_;
  std::vector<gpu::Shader> shaders_;
  std::optional<gpu::PipelineBatch> batch_;
  bool failed_ = false;
};

}  // namespace pumice::runtime
