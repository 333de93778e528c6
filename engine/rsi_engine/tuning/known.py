"""Lists the names that are known to be hyperparameters, and their usual values.

Only these are tuned unasked. A list of names to avoid could never be complete, and tuning a split,
a budget or a top-k changes the measurement, and not the method.
"""

import re

from rsi_engine.config.space import Domain
from rsi_engine.tuning.finders.names import in_snake_case
from rsi_engine.tuning.parameters import Parameter
from rsi_engine.tuning.specs import parse_domain

_BY_VALUE = ""  # Its range depends on the program, or on what time allows.

# Each name may follow a prefix, as in `encoder_lr`. One that has several uses has a range for each.
_OF_LEARNING = {
    # Optimisers and schedules.
    r"lr|learning_rate(_init)?|eta0?": "1e-5..1e-1:log 1e-3..1.0:log",
    r"momentum|betas?\d?|ema_decay": "0.5..0.9999:logit 0.0..0.99",
    r"weight_decay|wd": "1e-6..0.3:log",
    r"warmup_ratio|label_smoothing": "0.0..0.3",
    r"max_grad_norm|grad_clip|clip_(norm|grad)": "0.1..10.0:log",
    r"clip_(range|coef|eps)": "0.05..0.5",
    r"lr_(decay|min|max|factor|gamma)|step_size|decay(_rate)?": _BY_VALUE,
    r"warmup(_steps|_epochs)?|(mini_?)?batch_size|epochs": _BY_VALUE,
    r"nesterov|amsgrad|optim(i[sz]er)?|schedule|scheduler|solver": _BY_VALUE,
    # Networks.
    r"dropout(_rate|_prob?|_p)?|drop_(rate|path)": "0.0..0.6",
    r"log_std_init": "-4.0..1.0",
    r"init_(std|scale|range)|lora_(r|rank)|d_model|d_ff|n_embd|kernel_size": _BY_VALUE,
    r"hidden(_size|_dims?|_units|_layer_sizes|_sizes)?": _BY_VALUE,
    r"(embed|embedding|emb|ff|latent)_(dim|size)": _BY_VALUE,
    r"(n|num)_(layers?|heads?|units|filters|hidden)": _BY_VALUE,
    r"activation(_fn)?|nonlinearity|pooling|batch_?norm|layer_?norm": _BY_VALUE,
    # Regularisation, and classical models.
    r"alpha|lambda|lam|gamma": "0.8..0.9999:logit 1e-6..1.0:log 1e-3..100.0:log",
    r"l1|l2|reg|regulari[sz]ation|ridge": "1e-6..1.0:log 1e-3..100.0:log",
    r"l1_ratio": "0.0..1.0",
    r"max_depth": "2..16",
    r"(n|num)_neighbou?rs|min_samples_leaf|min_child_samples|min_data_in_leaf": "1..100:log",
    r"min_samples_split": "2..100:log",
    r"subsample|colsample_by(tree|level|node)|(feature|bagging)_fraction": "0.3..1.0",
    r"max_features": "0.1..1.0",
    r"(n|num)_(estimators|trees|leaves|components)|max_(leaf_nodes|bins?)": _BY_VALUE,
    r"bandwidth|length_scale|min_child_weight|kernel|penalty": _BY_VALUE,
    # Reinforcement learning, and search.
    r"discount": "0.8..0.9999:logit",
    r"(ent|entropy)_coef": "1e-5..0.1:log",
    r"(vf|value)_coef": "0.1..1.0",
    r"exploration_(fraction|rate)|(mutation|crossover)_(rate|prob)": "0.01..1.0:log",
    r"tau|target_kl|policy_noise|temperature|cooling(_rate)?|pop(ulation)?_size": _BY_VALUE,
}
# With a prefix, these may be anything.
_WHOLE_NAMES = {
    "c": "1e-3..1000.0:log",
    "nu": "0.05..0.95",
    "degree": "1..5",
    "depth": _BY_VALUE,
    "width": _BY_VALUE,
}
# These are scikit-learn's arguments, by the end of their address. It declares their choices itself.
_OF_ESTIMATORS = {
    r"(Nu)?SV[CR]\.kernel": "rbf,linear,poly,sigmoid",
    r"(Nu)?SV[CR]\.gamma": "1e-5..10.0:log",
    r"MLP(Classifier|Regressor)\.activation": "relu,tanh,logistic",
    r"KNeighbors(Classifier|Regressor)\.weights": "uniform,distance",
    r"(Ridge|Lasso|ElasticNet)\.alpha": "1e-4..100.0:log",
}
_OF_SPEED = r"(block|tile|chunk|buffer|buf|cache|leaf|bucket)_size|block|tile|unroll(_factor)?"


def is_known(parameter: Parameter, *, has_metric: bool) -> bool:
    """Says whether to tune a value unasked. Fewer epochs or layers would only shorten a timing."""
    if _is_named(parameter, _OF_SPEED):
        return True
    return has_metric and _entry(parameter) is not None


def usual_domains(parameter: Parameter) -> list[Domain]:
    """Returns the domains that a hyperparameter of this name usually has, if there are any."""
    return [parse_domain(text) for text in (_entry(parameter) or "").split()]


def _entry(parameter: Parameter) -> str | None:
    for pattern, domains in _OF_ESTIMATORS.items():
        if re.search(rf"(^|\.){pattern}(#\d+)?$", parameter.address):
            return domains
    for pattern, domains in _OF_LEARNING.items():
        if _is_named(parameter, pattern):
            return domains
    return _WHOLE_NAMES.get(in_snake_case(parameter.name))


def _is_named(parameter: Parameter, pattern: str) -> bool:
    return bool(re.fullmatch(rf"(\w+_)?({pattern})(_\d_)?", in_snake_case(parameter.name)))
