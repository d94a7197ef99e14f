#pragma once

#include <map>
#include <string>

#include "pumice/graph_options.h"

namespace pumice::runtime {

/// The name of the variant that measured best, by problem.
using TunedVariants = std::map<std::string, std::string>;

TunedVariants load_tuned_variants(const Device& device);

/// Returns whether they were kept.
bool store_tuned_variants(const Device& device, const TunedVariants& variants);

/// Picks those variants, and the cost model's for other problems. It is empty if `variants` is.
VariantChooser prefer_variants(TunedVariants variants);

}  // namespace pumice::runtime
