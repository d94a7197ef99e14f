"""Ranks sentences by how close in meaning they are to the first one."""

from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

import pumice
from common import argument_parser


class Embedder(torch.nn.Module):
    """The mean of a sentence's token vectors, at unit length."""

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        vectors = self.encoder(input_ids, attention_mask).last_hidden_state
        return torch.nn.functional.normalize((vectors * attention_mask.unsqueeze(-1)).sum(dim=1))


def main() -> None:
    parser = argument_parser(__doc__, "sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="+")
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)

    def tokenize(texts: list[str]) -> tuple[torch.Tensor, torch.Tensor]:
        batch = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        return batch["input_ids"], batch["attention_mask"]

    any_size = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    model = pumice.compile(
        Embedder(AutoModel.from_pretrained(arguments.model, dtype=torch.float32)).eval(),
        tokenize(["One example sentence.", "Another."]),
        dynamic_shapes=(any_size, any_size),
        device=arguments.device,
        precision=arguments.precision,
    )

    query = model(*tokenize([arguments.query]))[0]
    similarities = model(*tokenize(arguments.sentences)) @ query
    for index in similarities.argsort(descending=True):
        print(f"{similarities[index]:6.3f}  {arguments.sentences[index]}")


if __name__ == "__main__":
    main()
