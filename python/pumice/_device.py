"""Choosing a Vulkan device."""

import os
from typing import Any, Literal

from pumice import _native
from pumice._errors import UnsupportedError
from pumice._reports import DeviceInfo, DeviceUsage

type Tier = Literal["full", "plain", "minimum"]


class ForkGuard:
    """A driver's threads do not survive fork(), so a child that used the parent's driver would hang."""

    def __init__(self) -> None:
        self.driver_started = False
        self.in_unusable_child = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def _after_fork(self) -> None:
        self.in_unusable_child = self.driver_started

    def enter_driver(self) -> None:
        if self.in_unusable_child:
            raise UnsupportedError(
                "this process was forked after its parent had started Vulkan, which does not survive a fork; "
                'start workers with multiprocessing.get_context("spawn")'
            )
        self.driver_started = True


fork_guard = ForkGuard()


def devices() -> tuple[DeviceInfo, ...]:
    """Lists the devices that can run Pumice. Raises NoDeviceError, with advice, if there is none."""
    fork_guard.enter_driver()
    return _native.list_devices()


class Device:
    """An open Vulkan device. Objects made with equal arguments share one.

    Args:
        which: An index from `devices()`, or part of a name. By default PUMICE_DEVICE, or else the best.
        tier: "plain" hides the matrix units, and "minimum" every optional feature. By default PUMICE_TIER.
        validate: Turns each message of Vulkan's validation layer into an error. By default PUMICE_VALIDATE.
    """

    def __init__(
        self, which: int | str | None = None, tier: Tier | None = None, validate: bool | None = None
    ):
        fork_guard.enter_driver()
        self._arguments = (which, tier, validate)
        self._native = _native.open_device("" if which is None else str(which), tier, validate)

    @property
    def info(self) -> DeviceInfo:
        return self._native.info()

    @property
    def tier(self) -> str:
        return self._native.tier()

    @property
    def usage(self) -> DeviceUsage:
        return self._native.usage()

    @property
    def has_int64(self) -> bool:
        return self._native.has_int64()

    @property
    def has_float64(self) -> bool:
        return self._native.has_float64()

    @property
    def has_matrix_units(self) -> bool:
        return self._native.has_matrix_units()

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, self._arguments

    def __repr__(self) -> str:
        return f"Device({self.info.name!r}, tier={self.tier!r})"


type DeviceLike = Device | int | str | None


def as_device(device: DeviceLike) -> Device:
    return device if isinstance(device, Device) else Device(device)
