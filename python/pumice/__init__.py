"""Runs PyTorch models on any Vulkan GPU."""

import importlib
from typing import TYPE_CHECKING, Any

from pumice import _native
from pumice._device import Device, devices
from pumice._errors import (
    DeviceLostError,
    Error,
    FileError,
    IndexOutOfRangeError,
    InvalidArgumentError,
    InvalidModelError,
    NoDeviceError,
    OutOfMemoryError,
    UnsupportedError,
)
from pumice._model import Method, Model, load
from pumice._native import supports_operator
from pumice._reports import (
    DeviceInfo,
    DeviceUsage,
    Dispatch,
    MethodInfo,
    Stats,
    TunedKernel,
    Tuning,
    ValueInfo,
)

if TYPE_CHECKING:
    from pumice._compile import compile, export
    from pumice._verify import Comparison, Verification, verify

__version__ = _native.version

__all__ = [
    "Comparison",
    "Device",
    "DeviceInfo",
    "DeviceLostError",
    "DeviceUsage",
    "Dispatch",
    "Error",
    "FileError",
    "IndexOutOfRangeError",
    "InvalidArgumentError",
    "InvalidModelError",
    "Method",
    "MethodInfo",
    "Model",
    "NoDeviceError",
    "OutOfMemoryError",
    "Stats",
    "TunedKernel",
    "Tuning",
    "UnsupportedError",
    "ValueInfo",
    "Verification",
    "compile",
    "devices",
    "export",
    "load",
    "supports_operator",
    "verify",
]

# Imported on first use, so that `load` needs NumPy alone.
_NEEDS_TORCH = {
    "compile": "_compile",
    "export": "_compile",
    "verify": "_verify",
    "Verification": "_verify",
    "Comparison": "_verify",
}


def __getattr__(name: str) -> Any:
    if name not in _NEEDS_TORCH:
        raise AttributeError(f"module 'pumice' has no attribute {name!r}")
    return getattr(importlib.import_module(f"pumice.{_NEEDS_TORCH[name]}"), name)
