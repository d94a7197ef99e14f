#pragma once

#include "pumice/model.h"
#include "runtime/tuned_variants.h"

namespace pumice::formats {

struct TuningJob {
  /// A fresh instance of the model, whose kernels are picked by the chooser.
  std::function<Model(VariantChooser)> instantiate;
  std::span<const Input> inputs;
  std::string_view method;
  const GraphOptions& graph;
  TuneOptions options;
};

/// Measures variants of every kernel. In `variants`, replaces the entries for the job's problems by the
/// winners.
TuneReport tune_variants(const TuningJob& job, runtime::TunedVariants& variants);

}  // namespace pumice::formats
