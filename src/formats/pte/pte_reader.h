#pragma once

#include "formats/bytes.h"
#include "formats/program.h"

namespace pumice::formats {

/// Reads an ExecuTorch program. Vulkan delegates become part of the methods that call them.
Program read_pte(const Bytes& file, const ModelOptions& options);

}  // namespace pumice::formats
