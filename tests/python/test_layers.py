import re

import pytest

from support import ROOT

LAYERS = re.search(r"set\(PUMICE_LAYERS (.*)\)", (ROOT / "cmake/Library.cmake").read_text())[1].split()
# The compiler's layers are above `gpu` in the link order, and still know nothing of it.
WITHOUT_GPU = {"ir", "kernels", "passes", "ops"}
FRONTS = ["include", "cli", "python", "executorch", "examples"]


def includes_under(folder):
    """(file, included path) for each #include."""
    return [
        (str(path.relative_to(ROOT)), included)
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".h", ".c", ".cpp")
        for included in re.findall(r'^#\s*include\s*["<](.*?)[">]', path.read_text(), re.MULTILINE)
    ]


def includes_from(folder, layers):
    return [(file, included) for file, included in includes_under(folder) if included.split("/")[0] in layers]


def test_every_folder_of_src_is_a_layer():
    assert {path.name for path in (ROOT / "src").iterdir()} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_downward(layer):
    forbidden = LAYERS[LAYERS.index(layer) + 1 :] + (["gpu"] if layer in WITHOUT_GPU else [])
    assert includes_from(f"src/{layer}", forbidden) == []


@pytest.mark.parametrize("front", FRONTS)
def test_a_front_uses_only_public_headers(front):
    assert includes_from(front, LAYERS) == []


def test_only_the_gpu_layer_and_the_interop_header_include_vulkan():
    files = {file for folder in ("src", "include") for file, _ in includes_from(folder, ["vulkan"])}
    assert {file for file in files if not file.startswith("src/gpu/")} == {"include/pumice/vulkan.h"}
