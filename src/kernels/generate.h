#pragma once

#include "kernels/kernel.h"

namespace pumice::kernels {

/// The kernel for a node whose tensors all have layouts and bounds. Safe to call from several threads.
Dispatch generate(const ir::Graph& graph, const ir::Node& node, const Target& target);

/// A texture of which the node's kernel could not write whole texels, if there is one.
std::optional<ir::TensorId> unwritable_texture(const ir::Graph& graph, const ir::Node& node,
                                               const Target& target);

Dispatch generate_map(Kernel& kernel);
Dispatch generate_rows(Kernel& kernel);
/// Adds what rows.glsl needs to compute the node's prologue with a power of two of threads.
void write_prologue(Kernel& kernel, int threads);
Dispatch generate_product(Kernel& kernel);
Dispatch generate_attention(Kernel& kernel);
Dispatch generate_scan(Kernel& kernel);
Dispatch generate_sort(Kernel& kernel);

}  // namespace pumice::kernels
