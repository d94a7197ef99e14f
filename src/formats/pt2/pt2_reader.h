#pragma once

#include "formats/bytes.h"
#include "formats/program.h"

namespace pumice::formats {

/// Reads an archive from `torch.export.save`, or the JSON of one program with its weights in `options`.
/// Nothing is unpickled.
Program read_pt2(const Bytes& file, const ModelOptions& options);

}  // namespace pumice::formats
