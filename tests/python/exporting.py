"""Small model files in each format, made by the real exporters."""

import copy

import torch
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

import pumice
from support import assert_matches

FORMATS = ["pt2", "portable", "vulkan"]


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def trace(function, args, dynamic_shapes=None):
    if isinstance(function, torch.nn.Module):
        return torch.export.export(
            copy.deepcopy(function), copy.deepcopy(args), dynamic_shapes=dynamic_shapes
        )
    shapes = dynamic_shapes and (tuple(dynamic_shapes),)
    return torch.export.export(Function(function), copy.deepcopy(args), dynamic_shapes=shapes)


def lower(programs, vulkan=None, config=None, **options):
    """To ExecuTorch. `vulkan` holds the Vulkan partitioner's options; with None, nothing is delegated."""
    return to_edge_transform_and_lower(
        programs,
        partitioner=None if vulkan is None else [VulkanPartitioner(vulkan)],
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
        **options,
    ).to_executorch(config)


def save(folder, format, program, config=None):
    if format == "pt2":
        torch.export.save(program, folder / "model.pt2")
        return folder / "model.pt2"
    return save_pte(folder, lower(program, {} if format == "vulkan" else None, config))


def save_pte(folder, lowered):
    (folder / "model.pte").write_bytes(lowered.buffer)
    return folder / "model.pte"


def check_file(folder, format, function, *calls, dynamic_shapes=None, config=None):
    """Exports for the first call, compares each call in turn with PyTorch, and returns the model."""
    model = pumice.load(save(folder, format, trace(function, calls[0], dynamic_shapes), config))
    for args in calls:
        given, reference = copy.deepcopy(args), copy.deepcopy(args)
        with torch.no_grad():
            assert_matches(model(*given), function(*reference))
        assert_matches(given, reference)
    return model
