"""Checks which of a script's numbers are tuned, with `--param` and without it."""

import pytest

from rsi_engine.tuning.choosing import chosen, describe_choice
from rsi_engine.tuning.settings import find_settings

SCRIPT = """
parser.add_argument("--policy-noise", default=0.2)
parser.add_argument("--dev-ratio", default=0.2)
parser.add_argument("--top-k", default=1)
learningRate, TIME_BUDGET = 1, 2
self.encoder_lr = 0.1
EPOCHS = 3
BLOCK_SIZE = 64
TIME_BUDGET = 300
EXIT_CODE = 2
SEED = rs = 7
eval_batch_size = 8
model = SVC(C=1.0, tol=0.001, betas=(0.9, 0.99), warmup_steps=0, random_state=3)
cv = Folds(kfold=5, n_repeats=2)
"""
FOUND = find_settings("train.py", SCRIPT)


def names(params=(), has_metric=True):
    return {each.name for each in chosen(FOUND, params, has_metric=has_metric)}


def test_unasked_only_known_hyperparameters_are_tuned():
    known = "policy-noise self.encoder_lr EPOCHS BLOCK_SIZE C betas[0] betas[1] warmup_steps"
    assert names() == set(known.split())
    assert names(has_metric=False) == {"BLOCK_SIZE"}


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        (["TIME_BUDGET"], "TIME_BUDGET"),
        (["top_k", "--dev-ratio"], "top-k dev-ratio"),
        (["train.py:encoder_lr"], "self.encoder_lr"),
        (["betas"], "betas[0] betas[1]"),
        (["betas[1]"], "betas[1]"),
        (["*_size"], "eval_batch_size"),
        (["other.py:*"], ""),
    ],
)
def test_a_param_takes_the_place_of_the_known_names(params, expected):
    assert names(params) == set(expected.split())


def test_everything_but_a_seed_can_be_asked_for():
    assert {each.name for each in FOUND} - names(["*"]) == {"random_state"}


def test_the_rest_is_listed_with_the_flag_that_adds_it():
    tuned, rest = describe_choice(FOUND, chosen(FOUND, (), has_metric=True), ())
    assert "EPOCHS" in tuned and "TIME_BUDGET" in rest and "--param dev-ratio" in rest
