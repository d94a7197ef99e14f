"""Fits the weights of the product kernel's cost model to the output of bench_tile_sweep.

Prints one row for src/kernels/product_weights.inc, and how much slower than the best measured tile the
model's choice is, on shapes that were held out of the fit.
"""

import argparse
import collections
import sys
from pathlib import Path

import torch

STEPS = 400


class Sweep:
    """The terms and times of many tiles, padded to one row for each shape."""

    def __init__(self, paths: list[Path]) -> None:
        rows = collections.defaultdict(list)
        for path in paths:
            for line in path.read_text().splitlines():
                shape, _, _, _, cold, warm, *groups = line.split("\t")
                self.group_sizes = [len(group.split()) for group in groups]
                rows[shape].append([(float(cold) + float(warm)) / 2, *map(float, " ".join(groups).split())])
        table = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows.values()], True, 1.0)
        self.present = torch.arange(table.shape[1]) < torch.tensor([[len(row)] for row in rows.values()])
        self.times, self.terms = table[..., 0], table[..., 1:]
        self.slowdowns = self.times / self.times.where(self.present, torch.inf).amin(1, keepdim=True)

    def predict(self, terms: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        fixed, *overlapping = (group.sum(-1) for group in (terms * weights).split(self.group_sizes, -1))
        return fixed + torch.stack(overlapping).square().sum(0).sqrt()

    def fit(self, shapes: torch.Tensor) -> torch.Tensor:
        """Positive weights that predict the times of good tiles, and above all which is best."""
        present, slowdowns = self.present[shapes], self.slowdowns[shapes]
        terms, times = self.terms[shapes], self.times[shapes]
        typical = (terms / times[..., None])[present].mean(0)
        scale = (1 / typical).where(typical > 0, 0)
        logarithms = torch.full_like(scale, -3).requires_grad_()
        optimiser = torch.optim.Adam([logarithms], 0.05)
        importance = present / slowdowns**2
        for _ in range(STEPS):
            predicted = self.predict(terms, logarithms.exp() * scale).log()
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
        choice = self.predict(self.terms, weights).where(self.present, torch.inf).argmin(1, keepdim=True)
        return self.slowdowns.gather(1, choice)[shapes, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sweeps", type=Path, nargs="+", help="output of bench_tile_sweep for one kind of unit"
    )
    sweep = Sweep(parser.parse_args().sweeps)
    even = torch.arange(len(sweep.times)) % 2 == 0
    held_out = torch.cat([sweep.slowdown(sweep.fit(half), ~half) for half in (even, ~even)])
    print(
        f"{len(held_out)} shapes: {held_out.mean():.3f} on average, {held_out.max():.2f} at worst",
        file=sys.stderr,
    )
    groups = sweep.fit(even | ~even).split(sweep.group_sizes)
    print(
        "{" + ", ".join("{" + ", ".join(f"{weight:.2g}" for weight in group) + "}" for group in groups) + "},"
    )


if __name__ == "__main__":
    main()
