"""llama.cpp's Vulkan backend, timed by its own `llama-bench`, which returns no logits to check."""

import json

import gguf
import numpy as np

from bench.measure import Measurement, Result, Settings, gpu_clock_mhz, output_of
from bench.suite.language import DECODE_STEPS, LANGUAGE_MODELS, PROMPT_TOKENS, LanguageShape


def _write_model(shape: LanguageShape, path: str) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4 * PROMPT_TOKENS)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_block_count(shape.layers)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.key_heads)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_tokenizer_model("none")

    width, key_width = shape.width, shape.width // shape.heads * shape.key_heads
    layer = {
        "attn_norm": (width,),
        "attn_q": (width, width),
        "attn_k": (key_width, width),
        "attn_v": (key_width, width),
        "attn_output": (width, width),
        "ffn_norm": (width,),
        "ffn_gate": (shape.hidden, width),
        "ffn_up": (shape.hidden, width),
        "ffn_down": (width, shape.hidden),
    }
    tensors = {"token_embd": (shape.vocabulary, width), "output_norm": (width,)}
    tensors |= {
        f"blk.{index}.{name}": sizes for index in range(shape.layers) for name, sizes in layer.items()
    }
    noise = np.random.default_rng(0).normal(scale=0.02, size=1_000_003).astype(np.float16)
    for name, sizes in tensors.items():
        writer.add_tensor(
            f"{name}.weight", np.resize(noise, sizes) if len(sizes) == 2 else np.ones(sizes, np.float32)
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def prepare(row: str) -> Measurement:
    if "Vulkan0" not in output_of("llama-bench", "--list-devices"):
        raise RuntimeError("llama.cpp finds no Vulkan device")
    shape, path = LANGUAGE_MODELS[row], "fp16.gguf"
    _write_model(shape, path)
    if shape.int4:
        output_of("llama-quantize", "--pure", path, path := "int4.gguf", "Q4_0")

    options = f"-m {path} -p {PROMPT_TOKENS} -dev Vulkan0 -ngl 999 -fa 0,1 -t 1 -o json".split()
    output_of("llama-bench", *options, "-n", 1, "-r", 1)  # Fills the driver's cache.

    def measure(_: Settings) -> Result:
        tests = json.loads(output_of("llama-bench", *options, "-n", DECODE_STEPS, "-r", 3))
        return {
            "prompt_tokens_per_s": max(test["avg_ts"] for test in tests if test["n_prompt"]),
            "decode_tokens_per_s": max(test["avg_ts"] for test in tests if test["n_gen"]),
            "clock_mhz": gpu_clock_mhz(),
        }

    return measure
