"""Fits the weights of the product kernel's cost model to the output of bench_tile_sweep.

Prints a row of src/kernels/product_weights.inc for each class of kernel in the sweeps, and how much slower
than the best measured tile the model's choice is, on shapes that were held out of the fit.
"""

import argparse
import collections
import sys
from pathlib import Path

import torch

STEPS = 400
CLASSES = ["Plain", "Split", "Half", "Int8", "FewRows", "Packed", "PackedFewRows"]  # As kernels::CostClass.


class Sweep:
    """The terms and times of many tiles, padded to one row for each shape."""

    def __init__(self, paths: list[Path]) -> None:
        rows = collections.defaultdict(list)
        for path in paths:
            for line in path.read_text().splitlines():
                shape, problem, tile, _, cold, warm, kind, *groups = line.split("\t")
                self.group_sizes = [len(group.split()) for group in groups]
                time = (float(cold) + float(warm)) / 2
                rows[shape, problem, tile.split()[0]].append(
                    [time, int(kind), *map(float, " ".join(groups).split())]
                )
        table = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows.values()], True, 1.0)
        self.present = torch.arange(table.shape[1]) < torch.tensor([[len(row)] for row in rows.values()])
        self.times, self.classes, self.terms = table[..., 0], table[..., 1].long(), table[..., 2:]
        self.slowdowns = self.times / self.times.where(self.present, torch.inf).amin(1, keepdim=True)

    def predict(self, weights: torch.Tensor, shapes: torch.Tensor) -> torch.Tensor:
        weighted = self.terms[shapes] * torch.nn.functional.embedding(self.classes[shapes], weights)
        fixed, *overlapping = (group.sum(-1) for group in weighted.split(self.group_sizes, -1))
        return fixed + (torch.stack(overlapping).square().sum(0) + 1e-9).sqrt() + 1e-9

    def fit(self, shapes: torch.Tensor) -> torch.Tensor:
        """Positive weights that predict the times of good tiles, and above all which is best."""
        present, slowdowns, times = self.present[shapes], self.slowdowns[shapes], self.times[shapes]
        shares, classes = self.terms[shapes] / times[..., None], self.classes[shapes]
        typical = torch.stack([shares[present & (classes == kind)].mean(0) for kind in range(len(CLASSES))])
        scale = (1 / typical).where(typical > 0, 0)
        logarithms = torch.full_like(scale, -3).requires_grad_()
        optimiser = torch.optim.Adam([logarithms], 0.05)
        importance = present / slowdowns**2
        for _ in range(STEPS):
            predicted = self.predict(logarithms.exp() * scale, shapes).log()
            error = predicted - times.log()
            bias = (error * importance).sum(1, keepdim=True) / importance.sum(1, keepdim=True)
            misfit = (importance * ((error - bias) ** 2 + 0.1 * error**2)).sum() / importance.sum()
            chosen = (-40 * predicted).where(present, -torch.inf).softmax(1)
            regret = (chosen * slowdowns.log()).sum(1).mean()
            optimiser.zero_grad()
            torch.autograd.backward(misfit + regret)
            optimiser.step()
        return logarithms.detach().exp() * scale

    def slowdown(self, weights: torch.Tensor, shapes: torch.Tensor) -> torch.Tensor:
        choice = self.predict(weights, shapes).where(self.present[shapes], torch.inf).argmin(1, keepdim=True)
        return self.slowdowns[shapes].gather(1, choice)[:, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweeps", type=Path, nargs="+", help="output of bench_tile_sweep")
    sweep = Sweep(parser.parse_args().sweeps)
    even = torch.arange(len(sweep.times)) % 2 == 0
    held_out = torch.cat([sweep.slowdown(sweep.fit(half), ~half) for half in (even, ~even)])
    print(
        f"{len(held_out)} shapes: {held_out.mean():.3f} on average, {held_out.max():.2f} at worst",
        file=sys.stderr,
    )
    for name, weights in zip(CLASSES, sweep.fit(even | ~even), strict=True):
        if weights.any():
            groups = (
                ", ".join(f"{weight:.2g}" for weight in group) for group in weights.split(sweep.group_sizes)
            )
            print(f"// {name}\n{{{{{'}, {'.join(groups)}}}}},")


if __name__ == "__main__":
    main()
