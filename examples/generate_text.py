"""Streams a language model's greedy continuation of a prompt."""

import sys
import time
from collections.abc import Container, Iterator
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

import pumice
from common import CacheBuffers, argument_parser


class NextToken(torch.nn.Module):
    """Puts tokens into the cache from `position` on, and returns the logits of the token after them."""

    def __init__(self, language_model: Any, context: int) -> None:
        super().__init__()
        self.language_model = language_model
        self.cache = CacheBuffers(language_model.config, context)

    def forward(self, tokens: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
        output = self.language_model(
            tokens, past_key_values=self.cache.at(position), use_cache=True, logits_to_keep=1
        )
        return output.logits[0, -1]


def quantise(language_model: Any) -> None:
    """Gives the linear layers 4-bit weights in groups of 32, except the output layer, which suffers most."""
    from torchao.quantization import IntxWeightOnlyConfig, PerGroup, quantize_

    for name, layer in language_model.named_modules():
        if isinstance(layer, torch.nn.Linear) and name != "lm_head" and layer.in_features % 32 == 0:
            quantize_(layer, IntxWeightOnlyConfig(weight_dtype=torch.int4, granularity=PerGroup(32)))


def compile_language_model(language_model: Any, context: int, **options: Any) -> pumice.Model:
    """One model takes both the prompt and each later token, so the two share their weights and cache."""
    example = (torch.zeros(1, 2, dtype=torch.int64), torch.tensor(0))
    shapes = ({1: torch.export.Dim.DYNAMIC(max=context)}, None)
    return pumice.compile(NextToken(language_model, context).eval(), example, shapes, **options)


def generate(model: pumice.Model, prompt: list[int], count: int, stop: Container[int] = ()) -> Iterator[int]:
    tokens, position = prompt, 0
    for _ in range(count):
        token = int(model(torch.tensor([tokens]), torch.tensor(position)).argmax())
        if token in stop:
            return
        yield token
        tokens, position = [token], position + len(tokens)


def encode_prompt(tokenizer: Any, text: str) -> list[int]:
    if not tokenizer.chat_template:
        return list(tokenizer.encode(text))
    chat = [{"role": "user", "content": text}]
    return list(tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False))


def main() -> None:
    parser = argument_parser(__doc__, "HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=128, help="the most to generate (default: %(default)s)")
    parser.add_argument(
        "--int4", action="store_true", help="quantise the linear layers to 4 bits with torchao"
    )
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    language_model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    prompt = encode_prompt(tokenizer, arguments.prompt)
    context, limit = len(prompt) + arguments.tokens, language_model.config.max_position_embeddings
    if not prompt or arguments.tokens < 1 or context > limit:
        parser.error(f"the prompt and the reply need at least 1 token each, and at most {limit} together")
    if arguments.int4:
        quantise(language_model)
    model = compile_language_model(
        language_model, context + 1, device=arguments.device, precision=arguments.precision
    )

    stop = language_model.generation_config.eos_token_id
    streamer = TextStreamer(tokenizer, skip_special_tokens=True)
    times = []
    for token in generate(model, prompt, arguments.tokens, stop if isinstance(stop, list) else [stop]):
        streamer.put(torch.tensor([token]))
        times.append(time.perf_counter())
    streamer.end()
    if len(times) > 2:  # The first step after the prompt compiles its kernels.
        rate = (len(times) - 2) / (times[-1] - times[1])
        print(f"{rate:.1f} tokens a second on {model.device.info.name}", file=sys.stderr)


if __name__ == "__main__":
    main()
