"""Quantises models with torchao, as a user would."""

import torch


def static_int8(module, *calibration):
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    quantizer = xnnpack.XNNPACKQuantizer().set_global(
        xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    )
    observed = prepare_pt2e(torch.export.export(module, calibration[:1]).module(), quantizer)
    for batch in calibration:
        observed(batch)
    return convert_pt2e(observed)
