#pragma once

#include "formats/bytes.h"

namespace pumice::formats {

/// What a file appears to be, as a phrase to follow "this is". For files that were given in place of another
/// kind.
std::string_view name_of_file_type(const Bytes& file);

}  // namespace pumice::formats
