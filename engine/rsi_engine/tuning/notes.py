"""Tells the user what a run tunes, and what it found and left alone."""

from rsi_engine.config.space import Setting, Space, spelt
from rsi_engine.tuning.choosing import MAX_SETTINGS, NAMES_SHOWN, Chooser, names_of, too_many
from rsi_engine.tuning.parameters import Parameter
from rsi_engine.util.errors import UsageError
from rsi_engine.util.words import some


def describe_space(space: Space, chooser: Chooser) -> list[str]:
    """Returns the notes on a space. Raises `UsageError` if it is empty, or was cut short."""
    if space.is_declared:
        return describe_settings(space.settings)
    known = chooser.known()
    if len(known) > MAX_SETTINGS:
        raise too_many(len(known))
    others = [each for each in left_alone(space, chooser) if each.is_number or each.declared]
    if not space.settings:
        raise _nothing_known(others, chooser)
    notes = describe_settings(space.settings)
    if others:
        notes.append(
            f"Found, and left alone: {some(names_of(others), NAMES_SHOWN)}. To choose what is "
            f"tuned, name each, as in --param {chooser.setting_of(others[0]).name}."
        )
    return notes


def describe_settings(settings: tuple[Setting, ...]) -> list[str]:
    """Lists the settings as `--param` takes them, and any whose start lies outside its domain."""
    specs = [each.spec for each in settings]
    more = f" and {len(specs) - NAMES_SHOWN} more" if len(specs) > NAMES_SHOWN else ""
    notes = [f"Tuning {'; '.join(specs[:NAMES_SHOWN])}{more}."]
    outside = [each for each in settings if not each.domain.holds(each.start)]
    if outside:
        starts = [f"{each.name}={spelt(each.start)}" for each in outside]
        notes.append(f"The start has {some(starts, NAMES_SHOWN)}, which no trial will have.")
    return notes


def left_alone(space: Space, chooser: Chooser) -> list[Parameter]:
    """Returns the parameters that could be added to a space, known hyperparameters first."""
    tuned = {(each.path, each.address) for each in space.settings}
    found = chooser.tunable([*chooser.editable, *chooser.locked])
    others = [each for each in found if (each.path, each.address) not in tuned]
    return sorted(others, key=lambda each: not chooser.is_known(each))


def _nothing_known(others: list[Parameter], chooser: Chooser) -> UsageError:
    if not others:
        return UsageError(
            "With no --model, only settings such as `lr = 0.1` can change, and the editable "
            "files have none. Add --model NAME, or --edit a file that has some."
        )
    locked = [each for each in others if chooser.is_known(each)]
    example = chooser.setting_of(others[0]).name
    if locked:
        path = locked[0].path
        names = names_of([each for each in locked if each.path == path])
        return UsageError(
            f"With no --model, hyperparameters are tuned. {path} has {some(names, NAMES_SHOWN)}, "
            f"but is protected. Add --edit {path} to tune these, or name each, as in "
            f"--param {example}."
        )
    return UsageError(
        "With no --model, hyperparameters are tuned, and none of these is known to be one: "
        f"{some(names_of(others), NAMES_SHOWN)}. Name those that belong to the method, and not to "
        f"the measurement, as in --param {example}."
    )
