"""What Pumice tells of devices, models and runs."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class DeviceInfo:
    index: int
    name: str
    kind: Literal["discrete", "integrated", "virtual", "other", "cpu"]
    driver: str
    vulkan_version: str
    memory_bytes: int


@dataclass(frozen=True)
class DeviceUsage:
    """What Pumice holds on a device now, and what it has done there so far."""

    allocated_bytes: int
    peak_allocated_bytes: int
    live_objects: int
    allocations: int
    shaders_compiled: int
    pipelines_created: int
    recordings: int
    submissions: int
    waits: int


@dataclass(frozen=True)
class Stats:
    """Counts of a model's work and memory."""

    # Of the last run.
    dispatches: int
    barriers: int
    command_buffers: int
    # Since loading.
    runs: int
    plans: int
    recordings: int
    allocations: int
    pipelines: int
    submits: int
    waits: int
    # Held now. `device_bytes` is the sum of the others.
    weight_bytes: int
    activation_bytes: int
    staging_bytes: int
    state_bytes: int
    device_bytes: int
    # The largest set of activations that are alive at once.
    live_bytes: int


@dataclass(frozen=True)
class ValueInfo:
    """One input or output of a method. None in `max_shape` means no bound."""

    name: str
    kind: Literal["none", "tensor", "int", "float", "bool", "str"]
    dtype: str | None
    min_shape: tuple[int, ...]
    max_shape: tuple[int | None, ...]
    mutated_input: int | None  # Set on an output that is the new value of the input at this position.


@dataclass(frozen=True)
class MethodInfo:
    name: str
    inputs: tuple[ValueInfo, ...]
    outputs: tuple[ValueInfo, ...]
    operators: dict[str, int] = field(repr=False)  # Calls, by name.
    input_tree: str = field(repr=False)
    output_tree: str = field(repr=False)


@dataclass(frozen=True)
class Dispatch:
    """One kernel launch. Those of one level run with no barrier between them."""

    name: str
    sources: tuple[str, ...]
    level: int
    flops: float
    bytes: float
    start_us: float
    duration_us: float


@dataclass(frozen=True)
class TunedKernel:
    """The launches that solve one problem, such as a product of one size, and their time in all."""

    problem: str
    default_variant: str
    best_variant: str
    dispatches: int
    default_us: float
    best_us: float


@dataclass(frozen=True)
class Tuning:
    """What `tune` found."""

    kernels: tuple[TunedKernel, ...] = field(repr=False)  # Those for which another variant won.
    default_ms: float
    tuned_ms: float
    rounds: int
    rejected_rounds: int  # Set aside because an output changed.
    saved: bool  # False if the kernel cache is off or cannot be written.
