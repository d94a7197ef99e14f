#pragma once

#include <filesystem>
#include <string>

#include "pumice/export.h"
#include "pumice/graph_report.h"

// Files are written whole or not at all.

namespace pumice {

/// Writes a profile in the Chrome trace format, which ui.perfetto.dev opens.
PUMICE_API void save_trace(const std::filesystem::path& path, const PlanInfo& profile);

/// Writes the dispatches and the tensors between them for Graphviz: `dot -Tsvg graph.dot -o graph.svg`.
PUMICE_API void save_graphviz(const std::filesystem::path& path, const PlanInfo& plan);

/// The operators of a dispatch in a few words, such as "convolution, add x2, relu".
PUMICE_API std::string summarise_sources(const DispatchInfo& dispatch);

}  // namespace pumice
