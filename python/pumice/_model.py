"""Models, and calls to them."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import numpy as np

from pumice import _native
from pumice._device import Device, DeviceLike, as_device, fork_guard
from pumice._errors import InvalidArgumentError, UnsupportedError
from pumice._progress import ProgressLine
from pumice._reports import Dispatch, MethodInfo, Stats, Tuning
from pumice._signature import Signature, signature_from_file

type Precision = Literal["fp16", "fp32"] | None
type FilePath = str | os.PathLike[str]


def wants_float16(precision: Precision) -> bool:
    if precision not in (None, "fp16", "fp32"):
        raise InvalidArgumentError(f'precision must be None, "fp16" or "fp32", not {precision!r}')
    return precision == "fp16"


def host_capsule(torch: ModuleType, tensor: Any) -> Any:
    """A tensor's DLPack capsule, at a tenth of the cost of `Tensor.__dlpack__`."""
    if not tensor.is_cpu or tensor.is_neg():
        tensor = tensor.cpu().resolve_neg()
    return torch._C._to_dlpack(tensor)


class Method:
    """One entry point of a model."""

    def __init__(
        self, native: _native.Model, info: MethodInfo, signature: Signature, from_torch: bool
    ) -> None:
        self.info = info
        self._native = native
        self._signature = signature
        self._from_torch = from_torch
        self._takes_tensor = [value.kind == "tensor" for value in info.inputs]
        self._tensor_outputs = [index for index, value in enumerate(info.outputs) if value.kind == "tensor"]
        self._mutates_inputs = any(value.mutated_input is not None for value in info.outputs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the method. The results are torch tensors if any input is one, and otherwise NumPy arrays."""
        leaves, values, torch, device = self._prepare(args, kwargs)
        outputs = self._native.run(self.info.name, values, torch is None)
        if torch is not None:
            for index in self._tensor_outputs:
                tensor = torch._C._from_dlpack(outputs[index])
                outputs[index] = tensor if device is None else tensor.to(device)
        if self._mutates_inputs:
            outputs = self._write_back(leaves, outputs)
        result = self._signature.result
        return outputs[0] if result is None else result.unflatten(outputs)

    def profile(self, /, *args: Any, **kwargs: Any) -> tuple[Dispatch, ...]:
        """Runs once, and returns each kernel launch with its time."""
        return self._native.profile(self.info.name, self._prepare(args, kwargs)[1])

    def tune(self, /, *args: Any, variants: int = 16, **kwargs: Any) -> Tuning:
        """Measures that many variants of each kernel on these inputs, and keeps the fastest right ones.

        This model uses them from now on, and so do models that are loaded later. State is unchanged.
        """
        return self._native.tune(self.info.name, self._prepare(args, kwargs)[1], variants)

    def _prepare(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Sequence[Any], list[Any], ModuleType | None, Any]:
        """Returns the flat inputs as given and as the engine takes them, and where the results belong.

        That is torch or None, and the torch device if it is not the CPU.
        """
        fork_guard.enter_driver()
        signature = self._signature
        is_flat = not kwargs and len(args) == signature.flat_count
        leaves = args if is_flat else signature.flatten(args, kwargs)

        torch = sys.modules.get("torch")
        values, device, has_torch, has_numpy = [], None, False, False
        for leaf in leaves:
            if torch is not None and isinstance(leaf, torch.Tensor):
                has_torch = True
                if not leaf.is_cpu:
                    device = leaf.device
                values.append(host_capsule(torch, leaf))
            elif isinstance(leaf, np.ndarray):
                has_numpy = True
                is_plain = leaf.dtype.isnative and leaf.flags.aligned
                values.append(leaf if is_plain else leaf.astype(leaf.dtype.newbyteorder("=")))
            elif isinstance(leaf, np.generic):
                has_numpy = True
                values.append(np.asarray(leaf) if self._takes_tensor[len(values)] else leaf.item())
            else:
                values.append(leaf)
        return leaves, values, torch if has_torch or (self._from_torch and not has_numpy) else None, device

    def _write_back(self, leaves: Sequence[Any], outputs: list[Any]) -> list[Any]:
        results = []
        for info, output in zip(self.info.outputs, outputs, strict=True):
            if info.mutated_input is None:
                results.append(output)
            else:
                target = leaves[info.mutated_input]
                (target if isinstance(target, np.ndarray) else target.detach())[...] = output
        return results


class Model:
    """A model on a device. Get one from `pumice.load` or `pumice.compile`, and call it like the module.

    Calls release the GIL and may come from any thread. Calls to one model take turns.
    """

    def __init__(
        self,
        native: _native.Model,
        device: Device,
        signature: Signature | None = None,
        load_arguments: tuple[Any, ...] | None = None,
    ) -> None:
        self.device = device
        self.methods: Mapping[str, Method] = {
            info.name: Method(native, info, signature or signature_from_file(info), signature is not None)
            for info in native.methods()
        }
        self._native = native
        self._signature = signature
        self._load_arguments = load_arguments
        only_method = next(iter(self.methods.values())) if len(self.methods) == 1 else None
        self._default = self.methods.get("forward", only_method)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward`, or the only method. Torch tensors in give torch tensors out; NumPy gives NumPy."""
        return (self._default or self.method()).__call__(*args, **kwargs)

    def method(self, name: str | None = None) -> Method:
        """The method of that name, or the default one."""
        found = self._default if name is None else self.methods.get(name)
        if found is None:
            raise InvalidArgumentError(
                f"the model has no method '{name or 'forward'}'; it has {', '.join(self.methods)}"
            )
        return found

    def profile(self, /, *args: Any, **kwargs: Any) -> tuple[Dispatch, ...]:
        """Runs the default method once, and returns each kernel launch with its time."""
        return self.method().profile(*args, **kwargs)

    def tune(self, /, *args: Any, **kwargs: Any) -> Tuning:
        """Tunes the default method; see `Method.tune`."""
        return self.method().tune(*args, **kwargs)

    @property
    def stats(self) -> Stats:
        return self._native.stats()

    def reset_state(self) -> None:
        """Returns every buffer that the model changes, such as a key-value cache, to its initial value."""
        fork_guard.enter_driver()
        self._native.reset_state()

    def new_instance(self) -> "Model":
        """A model that shares this one's weights on the device, and has fresh state of its own."""
        fork_guard.enter_driver()
        return Model(self._native.new_instance(), self.device, self._signature, self._load_arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._load_arguments is None:
            raise UnsupportedError(
                "a model pickles by its file, and this one has none; save it with pumice.export and load that"
            )
        return _UnpickledModel, (self._load_arguments,)

    def __repr__(self) -> str:
        return f"<pumice.Model with {', '.join(self.methods)} on {self.device!r}>"


class _UnpickledModel(Model):
    """Loads on first use, since an error during unpickling would leave a `multiprocessing` pool waiting."""

    def __init__(self, load_arguments: tuple[Any, ...]) -> None:
        self._load_arguments = load_arguments

    def __getattr__(self, name: str) -> Any:
        if "_native" in vars(self) or self._load_arguments is None:
            raise AttributeError(name)
        file, device_arguments, *options = self._load_arguments
        vars(self).update(vars(load(file, Device(*device_arguments), *options)))
        return getattr(self, name)


def load(
    path: FilePath,
    device: DeviceLike = None,
    precision: Precision = None,
    data: FilePath | Sequence[FilePath] = (),
) -> Model:
    """Loads an ExecuTorch .pte or a `torch.export` .pt2 file. It needs no PyTorch.

    Args:
        path: The file. It is mapped, and must not change while the model lives.
        device: An index, part of a name or a `Device`. By default the best one.
        precision: "fp16" stores float32 tensors as float16. By default each keeps its own type.
        data: The .ptd files that hold the weights of a .pte.
    """
    float16 = wants_float16(precision)
    file = Path(path).absolute()
    data_files = [Path(name).absolute() for name in ([data] if isinstance(data, str | os.PathLike) else data)]
    opened = as_device(device)
    native = _native.load_file(file, data_files, opened._native, float16, ProgressLine())
    return Model(native, opened, load_arguments=(file, opened._arguments, precision, data_files))
