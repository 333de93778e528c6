"""Checks which of a script's values are tuned, and over what, with `--param` and without it."""

import random

import pytest

from rsi_engine.tuning.choosing import Chooser
from rsi_engine.tuning.notes import describe_space
from rsi_engine.tuning.settings import find_parameters
from rsi_engine.util.errors import UsageError

SCRIPT = """
parser.add_argument("--policy-noise", default=0.2)
parser.add_argument("--dev-ratio", default=0.2)
parser.add_argument("--top-k", type=int, default=1)
parser.add_argument("--mode", default="none", choices=["none", "fast"])
self.encoder_lr = 0.1
EPOCHS = 3
BLOCK_SIZE = 64
TIME_BUDGET = 300
STEPS = 9  # fixed
SEED = 7
eval_batch_size = 8
model = Net(C=1.0, name="net", verbose=True, betas=(0.9, 0.99), warmup_steps=0, random_state=3)
"""
FOUND = find_parameters("train.py", SCRIPT)
TWO_RATES = [
    *find_parameters("conf/a.toml", "lr = 0.3\n[actor]\nlr = 0.1\n[critic]\nlr = 0.2"),
    *find_parameters("b.py", "def fit(lr=None):\n    pass\nLR = 0.5"),
    *find_parameters("k.c", "#define TILE 8\n"),
]


def names(*params, found=FOUND, **options):
    return {each.name for each in Chooser(found, **options).space(params).settings}


def test_unasked_only_known_hyperparameters_are_tuned():
    known = "policy-noise encoder_lr EPOCHS BLOCK_SIZE C betas[0] betas[1] warmup_steps"
    assert names() == set(known.split())
    assert names(has_metric=False) == {"BLOCK_SIZE"}
    assert "policy-noise" not in names(command="python train.py --policy-noise=0.3")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("lr = 3e-4", "1e-5..0.1:log"),
        ("lr = 0.3", "0.001..1.0:log"),
        ("weight_decay = 0.0", "1e-6..0.3:log"),
        ("dropout = 0", "0.0..0.6"),
        ("C: float = 1", "0.001..1000.0:log"),
        ("gamma = 0.99", "0.8..0.9999:logit"),
        ("SVC(gamma='scale')", "1e-5..10.0:log"),
        ("SVC(kernel='rbf')", "rbf,linear,poly,sigmoid"),
        ("batch_size = 32", "8,16,32,64,128"),
        ("n_estimators = 100", "25..400:log"),
        ("max_features = 12", "3..48:log"),
        ("min_samples_leaf = 0.01", "0.0003..0.3:log"),
        ("nesterov = False", "false,true"),
        ("p.add_argument('--depth', default=18, choices=[50, 18, 34])", "18,34,50"),
        ("p.add_argument('--depth', default=2, choices=range(1, 5))", "1..4"),
        (
            "KINDS = {'adam': A, 'sgd': S}\np.add_argument('--optim', default='sgd', choices=KINDS)",
            "adam,sgd",
        ),
        ("click.option('--lr', default=0.5, type=click.FloatRange(0, 2))", "0.0..2.0"),
        (
            "Kind = Literal['relu', 'gelu']\ndef f(activation: Optional[Kind] = 'relu'): pass",
            "relu,gelu",
        ),
        ("class A(Enum):\n    X = 1\n    Y = 2\nactivation = A.X", "X,Y"),
    ],
)
def test_a_default_domain_comes_from_the_source_the_name_or_the_value(line, expected):
    [setting] = Chooser(find_parameters("a.py", line)).space(()).settings
    assert str(setting.domain) == expected


def test_a_guessed_domain_can_be_given_back_as_a_param():
    rng = random.Random(0)
    for _ in range(300):
        value = rng.choice([rng.randint(-9, 3000), rng.gauss(0, 1), 1 - 0.1 ** rng.uniform(0, 9)])
        name = rng.choice(["x", "lr", "gamma", "max_depth", "dropout"])
        chooser = Chooser(find_parameters("a.py", f"{name} = {value!r}"))
        [setting] = chooser.space([name]).settings
        assert setting.domain.holds(value), setting
        assert chooser.space([setting.spec]).settings == (setting,)


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        (["TIME_BUDGET"], "TIME_BUDGET"),
        (["top_k", "--dev-ratio"], "top_k dev-ratio"),
        (["train.py:encoder_lr"], "train.py:encoder_lr"),
        (["betas"], "betas[0] betas[1]"),
        (["betas[1]=0.9..0.999"], "betas[1]"),
        (["*_size"], "eval_batch_size"),
        (["verbose", "Net.name=a,b"], "verbose Net.name"),
    ],
)
def test_a_param_takes_the_place_of_the_known_names(params, expected):
    assert names(*params) == set(expected.split())


def test_a_star_takes_all_but_seeds_words_and_fixed_lines_and_a_name_overrides_it():
    left_out = {each.name for each in FOUND} - names("*")
    assert left_out == {"SEED", "random_state", "STEPS", "name", "verbose"}
    settings = Chooser(FOUND).space(["EPOCHS=1..2", "*"]).settings
    assert [str(each.domain) for each in settings if each.name == "EPOCHS"] == ["1..2"]


def test_every_name_that_an_ambiguous_one_offers_means_one_setting():
    offered = ["conf/a.toml:lr", "actor.lr", "critic.lr"]
    with pytest.raises(UsageError, match=f"Choose from {', '.join(offered)}, or"):
        names("lr", found=TWO_RATES)
    assert [each.start for each in Chooser(TWO_RATES).space(offered).settings] == [0.3, 0.1, 0.2]
    assert names("*.lr", found=TWO_RATES) == set(offered)


def test_a_word_that_the_source_has_is_not_read_as_none():
    [setting] = Chooser(FOUND).space(["mode=none,fast"]).settings
    assert setting.domain.values == ("none", "fast")


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        (["EPOCS"], "Near it: EPOCHS"),
        (["zzz"], "There are: policy-noise"),
        (
            ["other.py:*"],
            "other.py is no editable file with settings. Those that have some: train.py",
        ),
        (["SEED=1..9"], "a seed is never tuned"),
        (["STEPS"], "marked as fixed"),
        (["dev-ratio"], "the command gives --dev-ratio"),
        (["name"], "no values can be guessed from net"),
        (["mode=fast,slow"], "allows only 'none',fast, not slow"),
        (["top-k=0.5..2"], "declared to be whole"),
        (["top-k=a,b"], "declared to be a number"),
        (["verbose=0..5"], "true or false"),
        (["C=1..2", "Net.C=3..4"], "--param C=1..2 names that setting too"),
        (["TILE=a,b"], "only numbers can be written in k.c"),
        (["TILE=0.5..2.0"], "declared to be whole"),
        (["actor.lr=none,0.1"], "TOML has no none"),
    ],
)
def test_a_param_that_cannot_work_is_refused_with_its_cause(params, cause):
    with pytest.raises(UsageError) as raised:
        names(*params, found=[*FOUND, *TWO_RATES], command="python train.py --dev-ratio 0.1")
    assert cause in str(raised.value)


def test_the_rest_is_listed_with_the_flag_that_adds_it():
    chooser = Chooser(FOUND)
    tuned, rest = describe_space(chooser.space(()), chooser)
    assert "EPOCHS=1..12:log" in tuned and "TIME_BUDGET" in rest and "--param dev-ratio" in rest
