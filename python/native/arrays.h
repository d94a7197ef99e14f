#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "pumice/host_tensor.h"

namespace pumice::python {

/// A NumPy array, a DLPack capsule, or anything else that offers DLPack or the buffer protocol.
using Array = nanobind::ndarray<nanobind::ro, nanobind::device::cpu>;

/// Valid while `array` lives.
TensorView view_of(const Array& array);

/// NumPy has no bfloat16, so that becomes float32.
nanobind::object to_numpy(HostTensor tensor);
nanobind::object to_dlpack(HostTensor tensor);

}  // namespace pumice::python
