"""Language models in the shapes of two well-known ones."""

from dataclasses import dataclass, replace
from typing import Any

PROMPT_TOKENS = 512
DECODE_STEPS = 128


@dataclass(frozen=True)
class LanguageShape:
    vocabulary: int
    width: int
    hidden: int
    layers: int
    heads: int
    key_heads: int
    int4: bool = False  # Every linear layer, in groups of 32.

    def build(self) -> Any:
        from transformers import LlamaConfig, LlamaForCausalLM

        config = LlamaConfig(
            vocab_size=self.vocabulary,
            hidden_size=self.width,
            intermediate_size=self.hidden,
            num_hidden_layers=self.layers,
            num_attention_heads=self.heads,
            num_key_value_heads=self.key_heads,
            tie_word_embeddings=True,
        )
        model = LlamaForCausalLM._from_config(config).eval()
        if self.int4:
            import torch
            from torchao.quantization import IntxWeightOnlyConfig, PerGroup, quantize_

            quantize_(model, IntxWeightOnlyConfig(weight_dtype=torch.int4, granularity=PerGroup(32)))
        return model


_SHAPES = {
    "smollm2_135m": LanguageShape(vocabulary=49152, width=576, hidden=1536, layers=30, heads=9, key_heads=3),
    "llama32_1b": LanguageShape(vocabulary=128256, width=2048, hidden=8192, layers=16, heads=32, key_heads=8),
}
LANGUAGE_MODELS = _SHAPES | {f"{name}_int4": replace(shape, int4=True) for name, shape in _SHAPES.items()}
