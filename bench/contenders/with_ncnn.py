"""ncnn's Vulkan backend, on models converted by pnnx."""

from typing import Any

import ncnn
import numpy as np
import pnnx

from bench.measure import Measurement, check_and_time
from bench.suite import CASES


def prepare(row: str, precision: str) -> Measurement:
    case = CASES[row]()
    if len(case.inputs[0]) != 1:
        raise NotImplementedError("ncnn has no batch dimension")
    if ncnn.get_gpu_count() == 0:
        raise RuntimeError("ncnn finds no Vulkan device")
    pnnx.export(case.module, "model.pt", case.inputs, fp16=False)

    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.num_threads = 1  # More only spin while the GPU works, which is slower.
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = precision == "fp16"
    if net.load_param("model.ncnn.param") != 0 or net.load_model("model.ncnn.bin") != 0:
        raise RuntimeError("ncnn cannot load what pnnx wrote")
    arrays = [
        tensor[0].numpy().astype(np.float32 if tensor.is_floating_point() else np.int32)
        for tensor in case.inputs
    ]
    input_names, output_names = net.input_names(), sorted(net.output_names())

    def run() -> list[Any]:
        with net.create_extractor() as extractor:
            for name, array in zip(input_names, arrays, strict=True):
                extractor.input(name, ncnn.Mat(array))
            return [np.array(extractor.extract(name)[1]) for name in output_names]

    return check_and_time(run, case.expected(), precision)
