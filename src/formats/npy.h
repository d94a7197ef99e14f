#pragma once

#include "formats/bytes.h"
#include "pumice/host_tensor.h"

namespace pumice::formats {

HostTensor parse_npy(const Bytes& file);

}  // namespace pumice::formats
