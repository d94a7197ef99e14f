import json
import zipfile

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.export.pt2_archive._package import package_pt2

import pumice
from exporting import check_file, save, trace
from support import assert_matches

X = torch.linspace(-2, 2, 12).view(3, 4)


class Weights(nn.Module):
    """Every way in which an archive stores a tensor."""

    def __init__(self):
        super().__init__()
        storage = torch.randn(8, 6)
        self.transposed = nn.Parameter(storage[:4, :3].t())
        self.offset = nn.Parameter(storage[5, 1:5])
        self.register_buffer("kept", torch.arange(4))
        self.register_buffer("transient", torch.randn(3, 1).expand(3, 4), persistent=False)
        self.register_buffer("empty", torch.zeros(0, 4))
        self.attribute = torch.randn(4).bfloat16()

    def forward(self, x):
        y = x * self.transposed + self.offset + self.kept + self.transient + self.attribute
        return torch.cat([y, self.empty]) * torch.tensor([1.0, 2.0, 3.0, 4.0])


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.ones(4, 3).t())
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))

    def forward(self, x):
        before = self.rows.clone()
        with torch.no_grad():
            row = self.rows[1]
        row.add_(x[0])
        self.calls += 1
        x.mul_(2)
        return before, self.rows * self.calls


def rewritten(path, change=lambda name, data: data, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        entries = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in entries.items():
            if data is not None:
                archive.writestr(name, data)
    return path


def without_gradients(x):
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        return x.exp()


FUNCTIONS = {
    "special_floats": lambda x: (
        x.masked_fill(x > 1, -torch.inf).clamp(max=torch.inf) + x.new_full((4,), torch.nan).isnan()
    ),
    "keywords_and_dtypes": lambda x: torch.div(x, 0.3, rounding_mode="floor").sum(1, dtype=torch.float16),
    "several_results": lambda x: {"top": list(x.max(1)), "parts": x.chunk(2, 1), "none": None, "number": 3},
    "optional_indices": lambda x: x[:, torch.tensor([2, 0])],
    "in_place": lambda x: (x + 1).relu_().unsqueeze_(0).mul_(2),
    "as_strided_of_a_transpose": lambda x: (x.t() + 1).as_strided((2, 3), (1, 4)),
    "as_strided_of_a_slice": lambda x: x[1:, ::2].as_strided((2, 2), (3, 1)),
    "regions": without_gradients,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_archive_as_torch_saves_it(tmp_path, name):
    check_file(tmp_path, "pt2", FUNCTIONS[name], (X,))


def test_stored_tensors(tmp_path):
    module = Weights()
    check_file(tmp_path, "pt2", module, (X,))
    assert_matches(
        pumice.load(rewritten(tmp_path / "model.pt2", compression=zipfile.ZIP_DEFLATED))(X), module(X)
    )


def test_tied_weights_are_one_constant(tmp_path):
    module = nn.Sequential(nn.Linear(128, 128, bias=False), nn.Tanh(), nn.Linear(128, 128, bias=False))
    x = torch.randn(2, 128)
    separate = check_file(tmp_path, "pt2", module, (x,)).stats.weight_bytes
    module[2].weight = module[0].weight
    assert check_file(tmp_path, "pt2", module, (x,)).stats.weight_bytes <= separate / 2


@pytest.mark.parametrize("functional", [False, True])
def test_buffers_and_inputs_change_in_place(tmp_path, functional):
    module, program = Cache(), trace(Cache(), (X,))
    model = pumice.load(save(tmp_path, "pt2", program.run_decompositions() if functional else program))
    for _ in range(3):
        given, reference = X.clone(), X.clone()
        assert_matches(model(given), module(reference))
        assert_matches(given, reference)


def test_a_write_through_a_view_is_not_lost_across_a_host_read(tmp_path):
    def function(x):
        y = x + 1
        row = y[0]
        scale = x.sum(1).argmax().item()
        row.mul_(scale)
        return y

    check_file(tmp_path, "pt2", function, (X,), (-X,))


def test_sizes_grow_without_bound_and_keep_their_relations(tmp_path):
    class Pairs(nn.Module):
        def forward(self, pairs, rows):
            return pairs[1:].view(rows.shape[0], 2).sum(1) + rows

    count = Dim("count", min=3)
    calls = [(torch.randn(2 * n + 1), torch.randn(n)) for n in (4, 3, 3000)]
    model = check_file(tmp_path, "pt2", Pairs(), *calls, dynamic_shapes=({0: 2 * count + 1}, {0: count}))
    for sizes, message in [
        ((8, 4), "input 'pairs'.*dimension 0 must be a multiple of 2, plus 1"),
        ((9, 5), "input 'rows'.*dimension 0 must be 4, to go with dimension 0 of input 'pairs'"),
        ((5, 2), "input 'pairs'.*dimension 0 must be at least 7"),
    ]:
        with pytest.raises(pumice.InvalidArgumentError, match=message):
            model(*map(torch.randn, sizes))


def test_integers_in_and_out(tmp_path):
    calls = [(torch.randn(rows, 2), n) for rows, n in [(4, 3), (6, -9)]]
    check_file(
        tmp_path,
        "pt2",
        lambda x, n: (x * n, x.shape[0] + n),
        *calls,
        dynamic_shapes=({0: Dim.DYNAMIC}, Dim.DYNAMIC),
    )


def test_each_program_of_an_archive_is_a_method(tmp_path):
    modules = {"encode": nn.Linear(4, 2), "decode": nn.Linear(4, 5)}
    package_pt2(
        str(tmp_path / "both.pt2"), exported_programs={name: trace(m, (X,)) for name, m in modules.items()}
    )
    model = pumice.load(tmp_path / "both.pt2")
    assert_matches(
        {name: model.method(name)(X) for name in modules}, {name: m(X) for name, m in modules.items()}
    )


def edited(ending, edit):
    def change(name, data):
        if not name.endswith(ending):
            return data
        document = json.loads(data)
        edit(document)
        return json.dumps(document)

    return change


DAMAGE = {
    "has no": lambda name, data: None if name.endswith("weight_0") else data,
    "needs .* bytes": lambda name, data: data[:-4] if name.endswith("weight_0") else data,
    "program is damaged": lambda name, data: data[:-9] if name.endswith("model.json") else data,
    "nests past the limit": lambda name, data: b"[" * 10**5 if name.endswith("model.json") else data,
    "schema is version 9": edited("model.json", lambda d: d["schema_version"].update(major=9)),
    "pickled": edited("weights_config.json", lambda d: d["config"]["weight"].update(use_pickle=True)),
    "stride of -1": edited(
        "weights_config.json", lambda d: d["config"]["bias"]["tensor_meta"].update(strides=[{"as_int": -1}])
    ),
    "before anything sets it": edited("model.json", lambda d: d["graph_module"]["graph"].update(nodes=[])),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_archive_is_refused(tmp_path, message):
    path = save(tmp_path, "pt2", trace(nn.Linear(4, 3), (X,)))
    with pytest.raises(pumice.Error, match=message):
        pumice.load(rewritten(path, DAMAGE[message]))


@pytest.mark.parametrize(
    ("message", "write"),
    [
        ("torch.save checkpoint", lambda path: torch.save({"weight": X}, path)),
        (
            "torch.save checkpoint",
            lambda path: torch.save({"weight": X}, path, _use_new_zipfile_serialization=False),
        ),
        ("TorchScript", lambda path: torch.jit.trace(nn.ReLU(), X).save(path)),
    ],
)
def test_other_torch_files_are_named(tmp_path, message, write):
    write(tmp_path / "model.pt2")
    with pytest.raises(pumice.InvalidModelError, match=message):
        pumice.load(tmp_path / "model.pt2")
