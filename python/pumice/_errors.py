"""The exceptions that Pumice raises."""


class Error(RuntimeError):
    """Any failure that Pumice reports. The message names the cause."""


class InvalidArgumentError(Error, ValueError):
    """The caller's values or shapes are wrong."""


class InvalidModelError(Error):
    """A file is damaged, or is not a model."""


class UnsupportedError(Error):
    """The model is valid, but beyond Pumice, the device or a stated limit."""


class IndexOutOfRangeError(Error, IndexError):
    """A run met an index outside its tensor."""


class FileError(Error):
    """A file could not be read or written."""


class NoDeviceError(Error):
    """There is no Vulkan loader, driver or matching device."""


class OutOfMemoryError(Error):
    """The device or the host has no memory left."""


class DeviceLostError(Error):
    """The device stopped working. Load the model again."""
