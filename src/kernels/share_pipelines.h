#pragma once

#include <span>

#include "kernels/dispatch.h"

namespace pumice::kernels {

/// GLSL for a uint that costs nothing if it is not known until the kernel runs, such as an offset or a scale.
std::string shiftable(std::uint32_t bits);

/// Gives one text to kernels that differ only in such numbers, and the differences as parameters. They
/// then compile once, and the device finds their code in its cache.
void share_pipelines(std::span<Dispatch* const> dispatches);

}  // namespace pumice::kernels
