"""Lists the names that are known to be hyperparameters. Only these are tuned unasked.

A list of names to avoid could never be complete, and tuning a split, a budget or a top-k changes
the measurement, and not the method.
"""

import re

from rsi_engine.tuning.finders.names import in_snake_case

# Each may follow a prefix, as in `encoder_lr`.
_OF_LEARNING = (
    # Optimisers and schedules.
    r"lr|learning_rate(_init)?|lr_(decay|min|max|factor|gamma)|eta0?|step_size|momentum|betas?\d?",
    r"weight_decay|wd|decay(_rate)?|warmup(_steps|_ratio|_epochs)?|(mini_?)?batch_size|epochs",
    r"max_grad_norm|grad_clip|clip_(norm|grad|range|coef|eps)|label_smoothing|ema_decay",
    # Networks.
    r"dropout(_rate|_prob?)?|drop_(rate|path)|init_(std|scale|range)|log_std_init|lora_(r|rank)",
    r"hidden(_size|_dims?|_units|_layer_sizes|_sizes)?|(embed|embedding|emb|ff|latent)_(dim|size)",
    r"d_model|d_ff|n_embd|(n|num)_(layers?|heads?|units|filters|hidden)|kernel_size",
    # Regularisation, and classical models.
    r"alpha|lambda|lam|l1|l2|l1_ratio|reg|regulari[sz]ation|ridge|gamma|bandwidth|length_scale",
    r"(n|num)_(estimators|trees|neighbou?rs|leaves|components)|max_(depth|features|leaf_nodes|bins?)",
    r"min_samples_(split|leaf)|min_child_(weight|samples)|min_data_in_leaf|subsample",
    r"colsample_by(tree|level|node)|(feature|bagging)_fraction",
    # Reinforcement learning, and search.
    r"tau|discount|(ent|entropy|vf|value)_coef|target_kl|exploration_(fraction|rate)|policy_noise",
    r"temperature|cooling(_rate)?|(mutation|crossover)_(rate|prob)|pop(ulation)?_size",
)
_WHOLE_NAMES = {"c", "nu", "degree", "depth", "width"}  # With a prefix, these may be anything.
_OF_SPEED = r"(block|tile|chunk|buffer|buf|cache|leaf|bucket)_size|block|tile|unroll(_factor)?"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(\w+_)?({'|'.join(patterns)})(_\d_)?")


_LEARNING = _any_of(*_OF_LEARNING)
_SPEED = _any_of(_OF_SPEED)


def is_known(name: str, *, has_metric: bool) -> bool:
    """Says whether to tune a number unasked. Fewer epochs or layers would only shorten a timing."""
    words = in_snake_case(name)
    if not has_metric:
        return _SPEED.fullmatch(words) is not None
    is_whole_name = in_snake_case(name.rpartition(".")[2]) in _WHOLE_NAMES
    return is_whole_name or bool(_LEARNING.fullmatch(words) or _SPEED.fullmatch(words))
