#pragma once

#include "formats/bytes.h"
#include "formats/program.h"

namespace pumice::formats {

/// Reads a model of any format, told by its contents.
Program read_program(const Bytes& file, const ModelOptions& options);

/// What the program has and needs. Its problems include the operators that `options` leaves missing.
ModelInfo describe_program(const Program& program, const GraphOptions& options);

}  // namespace pumice::formats
