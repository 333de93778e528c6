"""Finds the values that a hyperparameter search may set, and writes new ones in their place."""

import json
import random
import tomllib

import pytest
import tomlkit
import yaml

from rsi_engine.tuning.parameters import with_values
from rsi_engine.tuning.settings import find_parameters


def of_the_method(path, text):
    found = (each for each in find_parameters(path, text) if each.is_number)
    return [each for each in found if not (each.is_measuring or each.is_unlikely or each.is_fixed)]


SCRIPT = """
LR = 3e-4
SEED = 42
EPOCHS = 10  # fixed
parser.add_argument("-w", "--weight-decay", type=float, default=0.01)
config = {"dropout": 0.0, "val_fraction": 0.2}
x, y = make_classification(n_samples=500, flip_y=0.1)
a, b = train_test_split(x, test_size=0.2, random_state=1)
N_TRAIN, randomSeed = 5, 3
best_loss = 1e9
noisy = [random.gauss(0, sigma=0.5) for _ in enumerate(x, start=1)]

def evaluate(tolerance=0.1):
    threshold = 0.5

model = Net(layers=(64, 32), n_jobs=-1, verbose=1, shuffle=True)

def train(batch_size=32, *, momentum=0.9):
    total, steps = 0, 0
    loss = 0.0
    count = 1
    count += 1
    return 100 * loss / x.shape[0] + y.sum(axis=1)
"""


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        (
            "train.py",
            SCRIPT,
            {
                "LR": 3e-4,
                "weight-decay": 0.01,
                "dropout": 0,
                "N_TRAIN": 5,
                "best_loss": 1e9,
                "start": 1,
                "verbose": 1,
                "axis": 1,
                "layers[0]": 64,
                "layers[1]": 32,
                "batch_size": 32,
                "momentum": 0.9,
            },
        ),
        (
            "c.yaml",
            "version: 2\nopt:\n  lr: 1e-3  # why\n  beta: 0.9 # fixed\n# a, old: 3\nname: r50\nlib: 1.2.3\nm: {depth: 4}",
            {"version": 2, "lr": 0.001, "depth": 4},
        ),
        (
            "c.yml",
            "eval:\n  samples: 500\n  deep:\n    tolerance: 0.1\ntest: {k: 2}\nfit:\n  steps: 10_000\n  testSize: 3",
            {"steps": 10_000},
        ),
        (
            "c.toml",
            "[eval]  # How it is scored.\nk = 3\n[model] # The net.\nwidth = 8",
            {"width": 8},
        ),
        (
            "c.yaml",
            "lr: 0.1  # was {lr: 0.5}, a: 3\nnote: 'x, b: 2, y'\nhelp: |\n  c: 4\nd: 5",
            {"lr": 0.1, "d": 5},
        ),
        (
            "a.py",
            "p.add_argument('--seed', '-s', default=4)\np.add_argument('--rate', '-r', default=0.1)\n"
            "p.add_argument('--betas', nargs=2)\np.add_argument('--depth', default=18, choices=[18, 34])\n"
            "@click.option('--test-size', '-t', default=0.2)\ndef main(): pass",
            {"rate": 0.1, "depth": 18},
        ),
        (
            "a.py",
            "C = {'eval': {'k': 3}, 'data': {'batch': 8}, 'test': dict(k=2)}\nEVAL = {'tries': 5}\n"
            "class EvalConfig:\n    k: int = 5\nclass TrainConfig:\n    lr: float = 0.1\n"
            "val_loss = fit(decay=0.5)",
            {"batch": 8, "lr": 0.1, "decay": 0.5},
        ),
        ("c.ini", "[validation]\nk = 3\n[model]\nwidth = 8", {"width": 8}),
        ("a.py", "p.add_argument('--decay', type=float, default=0)", {"decay": 0}),
        ("c.json", '{"trees": 100, "seed": 1,\n "rate": 0.1}', {"trees": 100, "rate": 0.1}),
        ("c.toml", "[a]\nwidth = 8\nday = 2024-01-01\n", {"width": 8}),
        (
            "k.c",
            "#define BLOCK 64\nstatic const float K = 0.5f;\nint i = 3;\n#define M 0x10",
            {"BLOCK": 64, "K": 0.5},
        ),
        ("k.rs", "pub const CHUNK: usize = 256;\nlet n = 3;", {"CHUNK": 256}),
        ("b.py", "a = 1.0\n# EVOLVE-BLOCK-START\nb = 2.0\n# EVOLVE-BLOCK-END\n", {"b": 2}),
        (
            "c.yaml",
            "lr: &lr 3e-4\nagain: *lr\nbetas: [0.9, 0.99]\nwidths:\n  - 64\n  - 32\nrate:\n  0.5\n"
            "decay: !!float 0.1\nlabel: !!str 5\nquoted: '7'\nmask: 0x10\ndata_points: [1, 2, 3, 4, 5]\n"
            "---\nblocks:\n  - {depth: 3}\n",
            {"lr": 3e-4, "betas[0]": 0.9, "betas[1]": 0.99, "widths[0]": 64, "widths[1]": 32}
            | {"rate": 0.5, "decay": 0.1, "depth": 3},
        ),
        ("c.yaml", "k: &k 5\nfit: &fit {n_trees: 9}\neval: {top: *k, <<: *fit}\nd: 2", {"d": 2}),
        ("c.yaml", "loop: &loop {inner: *loop, width: 8}", {"width": 8}),
        ("template.yaml", "name: {{ name }}: x\nlr: 0.1\n", {"lr": 0.1}),
        ("comments.json", '{\n  // The rate.\n  "lr": 0.1\n}', {"lr": 0.1}),
        ("c.json", '\ufeff{"a \\" 1": "2, 3", "x": NaN, "eval": {"k": 3}, "d":[4]}', {"d[0]": 4}),
        (
            "c.toml",
            'a.lr = 0.1\nnote = """\nb = 2\n"""\neval.k = 3\nw = [8, 9] # fixed\nm = {d = 1_000}',
            {"lr": 0.1, "d": 1000},
        ),
        ("c.toml", "[[a]]\nx = 2\n[b]\ny = 3\n[[a]]\nz = 4\n", {"x": 2, "y": 3, "z": 4}),
        ("c.toml", "[a.b]\nx = 2\n[c]\ny = 3\n[a.d]\nz = [4]\n", {"x": 2, "y": 3, "z[0]": 4}),
        ("c.ini", "[model]\r\nwidth = 8\r\n", {"width": 8}),
        ("a.py", f"huge = {10**400}\nlr = 0.1", {"lr": 0.1}),
        ("broken.py", "a = (1.0", {}),
    ],
)
def test_named_numbers_are_found(path, text, expected):
    found = of_the_method(path, text)
    assert {each.name: each.value for each in found} == expected


def test_new_values_keep_their_type_even_in_yaml():
    text = "lr: 0.1\ndepth: 4\nsame: 1e-3\n"
    changed = edited("c.yaml", text, {"lr": 1e-5, "depth": 7})
    assert changed == "lr: 1.0e-05\ndepth: 7\nsame: 1e-3\n"
    assert yaml.safe_load(changed)["lr"] == 1e-5


def edited(path, text, by_name):
    parameters = find_parameters(path, text)
    return with_values(text, [(each, by_name.get(each.name, each.value)) for each in parameters])


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("c.yaml", "# Née 😀.\r\nopt:   {lr: &a  0.125 , b: *a}   # was 0.125\r\n"),
        ("c.toml", "# Née 😀.\r\n[opt]\r\n  lr   =  0.125   # was 0.125\r\n"),
        ("c.json", '{"é😀": "x",\r\n\t"lr" :0.125, "note": "0.125"}'),
    ],
)
def test_an_edit_keeps_comments_and_layout(path, text):
    assert edited(path, text, {"lr": 0.5}) == text.replace("0.125", "0.5", 1)


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("c.json", '{"actor": {"lr": 0.1}, "critic": {"lr": 0.1}}', "actor.lr critic.lr"),
        ("c.toml", "[a]\nlr = 0.1\n[b]\nlr = 0.1\n[[c]]\nw = [1]", "a.lr b.lr c[0].w[0]"),
        ("c.toml", "[[a]]\nx = 2\n[b]\nx = 3\n[[a]]\nx = 4\n", "a.x b.x a.x#2"),
        (
            "c.yaml",
            "net:\n  - {w: 1}\n  - {w: 2}\n---\nnet: [{w: 3}]",
            "net[0].w net[1].w net[0].w#2",
        ),
        ("c.ini", "[a]\nlr = 0.1\n[b]\nlr = 0.1", "a.lr b.lr"),
        (
            "a.py",
            "class Net:\n    def __init__(self, w=8):\n        self.drop = nn.Dropout(0.1)\n"
            "opt = Adam(lr=0.1)\ncfg['lr'] = 0.2\nf(k=1), f(k=2)",
            "Net.w Net.drop.dropout opt.Adam.lr cfg.lr f.k f.k#2",
        ),
    ],
)
def test_each_value_has_an_address_of_its_own(path, text, expected):
    assert [each.address for each in find_parameters(path, text)] == expected.split()


OPTIONS = """
import argparse, dataclasses, enum, typing
import click

class Act(enum.Enum):
    RELU = 1
    TANH = 2

@dataclasses.dataclass
class Config:
    act: Act = Act.RELU
    norm: typing.Literal["batch", "layer"] = 'batch'  # Keep this.
    depth: int | None = None
    widths: list = dataclasses.field(default_factory=lambda: [64, 32])

@click.command()
@click.option("--fast", is_flag=True)
@click.option("--shuffle/--no-shuffle", default=True)
@click.option("--pool", type=click.Choice(["max", "mean"]), default="max")
def main(**options):
    return options

parser = argparse.ArgumentParser()
parser.add_argument("--amp", action=("store_true"), help="Mixed precision.")
parser.add_argument(
    "--rate", "-r", type=float, default=-1
)
result = vars(Config()) | vars(parser.parse_args([])) | main([], standalone_mode=False)
result["act"] = result["act"].name
"""


def test_a_script_sees_the_new_value_of_each_kind_of_option():
    new = {"act": "TANH", "norm": "layer", "depth": 3, "fast": True, "shuffle": False}
    new |= {"pool": "mean", "amp": True, "rate": 1e-5}
    changed = edited("a.py", OPTIONS, new | {"widths[1]": 8})
    namespace = {}
    exec(changed, namespace)
    assert namespace["result"] == new | {"widths": [64, 8]}
    assert "= 'layer'  # Keep this." in changed
    found = {each.name: each.value for each in find_parameters("a.py", changed)}
    assert new.items() <= found.items()


def test_thousands_of_numbers_are_all_found():
    config = {f"k{n}": n for n in range(6000)}
    ini = "".join(f"{name} = {value}\n" for name, value in config.items())
    for path, text in (("a.py", f"C = {config}"), ("c.json", json.dumps(config)), ("c.ini", ini)):
        assert len(find_parameters(path, text)) == 6000


def random_number(rng):
    return rng.choice([rng.randint(1, 5000), round(rng.uniform(-1, 1), 3), 2.5e-7, 64, 0.9, 0.0])


def random_value(rng):
    words = ["relu", "no", "1e3", "null", "it's", 'a "b": #c', "é\\", "", "{}", "x, y"]
    return rng.choice([random_number(rng), rng.choice(words), rng.random() < 0.5])


def random_config(rng, expected, depth=0):
    """Makes nested settings among decoys, and notes in `expected` the numbers to be found."""
    config = {}
    for _ in range(rng.randint(1, 5)):
        name = f"item{rng.getrandbits(40)}"
        kind = rng.choice(["number", "list", "decoy", "table", "tables"][: 5 if depth < 3 else 3])
        if kind == "number":
            config[name] = expected[name] = random_number(rng)
        elif kind == "list":
            config[name] = [random_number(rng) for _ in range(rng.randint(1, 4))]
            expected |= {f"{name}[{n}]": value for n, value in enumerate(config[name])}
        elif kind == "decoy":
            config[name] = rng.choice(["a: 1, b = 2", "é\nc: 3\n", '"4"', "5", True, [1.5] * 5])
            config["eval"] = {"tries": 3}
        elif kind == "table":
            config[name] = random_config(rng, expected, depth + 1)
        else:
            config[name] = [random_config(rng, expected, depth + 1) for _ in range(2)]
    return config


def with_new_numbers(value, name, new):
    if isinstance(value, dict):
        return {key: with_new_numbers(each, key, new) for key, each in value.items()}
    if isinstance(value, list):
        return [with_new_numbers(each, f"{name}[{n}]", new) for n, each in enumerate(value)]
    return new.get(name, value)


FORMATS = {
    "block.yaml": (yaml.safe_dump, yaml.safe_load),
    "flow.yaml": (lambda config: yaml.safe_dump(config, default_flow_style=True), yaml.safe_load),
    "tight.json": (lambda config: json.dumps(config, separators=(",", ":")), json.loads),
    "tabs.json": (lambda config: json.dumps(config, indent="\t", ensure_ascii=False), json.loads),
    "c.toml": (tomlkit.dumps, tomllib.loads),
    "c.py": (lambda config: f"C = {config!r}", lambda text: eval(text.removeprefix("C = "))),
}


@pytest.mark.parametrize("path", FORMATS)
def test_every_number_of_a_random_config_is_found_and_can_be_set_to_any_value(path):
    dump, load = FORMATS[path]
    for seed in range(30):
        rng = random.Random(seed)
        expected = {}
        config = random_config(rng, expected)
        text = dump(config)
        parameters = of_the_method(path, text)
        assert {each.name: each.value for each in parameters} == expected, seed

        new = {each.name: random_value(rng) for each in parameters}
        changed = edited(path, text, new)
        assert load(changed) == with_new_numbers(config, "", new), seed
        assert changed.count("\n") == text.count("\n")

        newer = {name: random_value(rng) for name in new}
        assert load(edited(path, changed, newer)) == with_new_numbers(config, "", newer), seed


@pytest.mark.parametrize("path", FORMATS)
def test_a_damaged_file_gives_only_places_that_hold_their_number(path):
    found = 0
    for seed in range(150):
        rng = random.Random(seed)
        text = FORMATS[path][0](random_config(rng, {}, depth=2))
        place = rng.randrange(len(text))
        damage = rng.choice([*"\"'{}[]:,#&*!-.\n\r\t\0\ufeff", ""])
        text = text[:place] + damage + text[place + rng.randint(0, 2) :]
        for each in find_parameters(path, text):
            if each.is_number:
                assert float(text[each.start : each.end]) == each.value, seed
                found += 1
    assert found > 50
