"""Importing this module makes `executorch.runtime` run Vulkan delegates through Pumice.

ExecuTorch's C++ interface changes between releases, so the first import compiles a small adapter against the
installed one, with `$CXX` or `c++`, and keeps it in Pumice's cache folder.
"""

import ctypes
import hashlib
import inspect
import os
import shlex
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from executorch.extension.pybindings import portable_lib

from pumice import _native
from pumice._errors import UnsupportedError

_NAME = "VulkanBackend"
_SOURCES = Path(__file__).parent / "executorch_adapter"


def _compile_command() -> list[str]:
    runtime = Path(inspect.getfile(sys.modules[portable_lib.ExecuTorchModule.__module__]))
    headers = runtime.parents[2] / "include"
    return [
        *shlex.split(os.environ.get("CXX", "c++")),
        *["-std=c++17", "-O1", "-w", "-shared", "-fPIC", "-fvisibility=hidden"],
        "-DC10_USING_CUSTOM_GENERATED_MACROS",
        f"-I{_SOURCES}",
        f"-I{headers}",
        f"-I{headers / 'executorch/runtime/core/portable_type/c10'}",
        str(_SOURCES / "vulkan_backend.cpp"),
        # Pumice's own symbols are left for the loader to find in the process.
        *(["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else ["-Wl,--no-as-needed"]),
        str(runtime),
    ]


def _compile(command: list[str], target: Path) -> None:
    try:
        result = subprocess.run(
            [*command, "-o", str(target)], capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise UnsupportedError(
            f"pumice.executorch needs a C++ compiler once, and cannot run {command[0]}: {error.strerror}"
        ) from None
    if result.returncode != 0:
        raise UnsupportedError(
            f"the adapter does not build with ExecuTorch {version('executorch')}:\n{result.stderr[-2000:]}"
        )


def _cache_folder() -> Path | None:
    """None if the cache is off, cannot be written, or is open to other users."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "pumice"
    root = os.environ.get("PUMICE_CACHE_DIR", str(default))
    if not root:
        return None
    folder = Path(root, "executorch")
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o022
    return folder if is_private and os.access(folder, os.W_OK) else None


def _load_adapter() -> ctypes.CDLL:
    command = _compile_command()
    recipe = [version("executorch"), *command, *(path.read_text() for path in sorted(_SOURCES.rglob("*.*")))]
    name = hashlib.sha256(repr(recipe).encode()).hexdigest()[:32] + ".so"
    folder = _cache_folder()
    if folder and (folder / name).exists():
        return ctypes.CDLL(str(folder / name))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, name)
        _compile(command, draft)
        return ctypes.CDLL(str(draft.replace(folder / name) if folder else draft))


def _register() -> None:
    if _NAME in portable_lib._get_registered_backend_names():
        raise UnsupportedError(
            f"this ExecuTorch has its own {_NAME}, which cannot be replaced; use pumice.load, or install an "
            "ExecuTorch built without EXECUTORCH_BUILD_VULKAN, as those on PyPI are"
        )
    ctypes.CDLL(_native.__file__, os.RTLD_GLOBAL)
    _load_adapter()
    if _NAME not in portable_lib._get_registered_backend_names():
        raise UnsupportedError(f"ExecuTorch did not accept Pumice as its {_NAME}")


_register()
