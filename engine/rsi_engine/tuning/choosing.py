"""Makes a search space from the parameters that were found, and tells the user of the rest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rsi_engine.config.space import Domain, Setting, Space, spelt
from rsi_engine.tuning import naming
from rsi_engine.tuning.domains import fitted, guess_domain
from rsi_engine.tuning.finders.names import in_snake_case
from rsi_engine.tuning.known import is_known
from rsi_engine.tuning.parameters import Parameter
from rsi_engine.tuning.specs import ParamSpec, parse_spec
from rsi_engine.util.errors import UsageError
from rsi_engine.util.words import some

MAX_SETTINGS = 64
NAMES_SHOWN = 20
_SEED = re.compile(r"seed|random_state")


@dataclass(frozen=True)
class Chooser:
    """Chooses among a program's parameters. The `locked` ones are tuned only if named in full."""

    editable: Sequence[Parameter]
    locked: Sequence[Parameter] = ()
    has_metric: bool = True
    command: str = ""

    def space(self, params: Sequence[str]) -> Space:
        """Returns what `--param` asks for or, without it, the known hyperparameters.

        Raises `UsageError` if a `--param` is wrong.
        """
        if not params:
            return Space(tuple(self.setting_of(each) for each in self.known()[:MAX_SETTINGS]))
        specs = [parse_spec(param) for param in params]
        chosen: dict[Parameter, tuple[ParamSpec, str]] = {}
        for spec in sorted(specs, key=lambda spec: not spec.is_glob):  # A name overrides a glob.
            matches = self._all_matching(spec) if spec.is_glob else self._named(spec)
            for parameter in matches:
                earlier, _ = chosen.get(parameter, (None, ""))
                if earlier and not earlier.is_glob and earlier.domain != spec.domain:
                    raise spec.error(f"--param {earlier.typed} names that setting too.")
                chosen[parameter] = spec, _typed_name(spec, matches)
        if len(chosen) > MAX_SETTINGS:
            raise too_many(len(chosen))
        settings = (self._asked_for(each, spec, name) for each, (spec, name) in chosen.items())
        return Space(tuple(settings), is_declared=True)

    def known(self) -> list[Parameter]:
        """Returns the editable parameters that are tuned unasked."""
        return [each for each in self.tunable(self.editable) if self.is_known(each)]

    def is_known(self, parameter: Parameter) -> bool:
        """Says whether a parameter is a known hyperparameter of the method."""
        return not parameter.is_measuring and is_known(parameter, has_metric=self.has_metric)

    def tunable(self, parameters: Sequence[Parameter]) -> list[Parameter]:
        """Returns the parameters that are worth offering, and for which a domain can be guessed."""
        usable = (each for each in parameters if not (each.is_unlikely or self._refusal(each)))
        return [each for each in usable if self.guess(each)]

    def lacking_values(self) -> list[Parameter]:
        """Returns the known hyperparameters, such as an optimiser's name, that have no domain."""
        found = (each for each in (*self.editable, *self.locked) if self.is_known(each))
        return [each for each in found if not (self.guess(each) or self._refusal(each))]

    def guess(self, parameter: Parameter) -> Domain | None:
        """Returns the domain that a parameter has if the user gives it none."""
        return guess_domain(parameter, has_metric=self.has_metric)

    def setting_of(self, parameter: Parameter) -> Setting:
        """Names one of the `tunable` parameters, and guesses its domain."""
        domain = self.guess(parameter)
        assert domain
        return self._setting(parameter, "", domain)

    def _all_matching(self, spec: ParamSpec) -> list[Parameter]:
        """Leaves out words and switches, such as `verbose`, unless the glob gives their values."""
        matches = naming.matching(spec, self.editable)
        if spec.domain:
            matches = [each for each in matches if not (each.is_unlikely or self._refusal(each))]
        else:
            matches = [each for each in self.tunable(matches) if each.is_number or each.declared]
        if not matches:
            raise self._not_found(spec)
        return matches

    def _named(self, spec: ParamSpec) -> list[Parameter]:
        found = [*self.editable, *self.locked]
        matches = naming.matching(spec, found)
        if not matches:
            raise self._not_found(spec)
        usable = [each for each in matches if not self._refusal(each)]
        if not usable:
            raise spec.error(str(self._refusal(matches[0])))
        if not naming.is_one_setting(usable):
            names = [naming.shortest_name(each, found) for each in usable[:NAMES_SHOWN]]
            raise spec.error(
                f"{len(usable):,} settings have that name. Choose from {', '.join(names)}, "
                f"or tune each of them with '*.{spec.pattern}'."
            )
        return usable

    def _not_found(self, spec: ParamSpec) -> UsageError:
        if _SEED.search(in_snake_case(spec.pattern)):
            return spec.error("a seed is never tuned, since its gain would be luck.")
        found = self.editable if spec.is_glob else [*self.editable, *self.locked]
        where = "the editable files"
        if spec.path:
            where = spec.path
            paths = list(dict.fromkeys(each.path for each in found))
            if not naming.matching(spec._replace(pattern="*"), found):
                others = f" Those that have some: {some(paths)}." if paths else ""
                return spec.error(f"{spec.path} is no editable file with settings.{others}")
        near = naming.near_names(spec.pattern, found)
        names = names_of(self.tunable(found))
        advice = f"There are: {some(names, NAMES_SHOWN)}." if names else "There are none."
        if near:
            advice = f"Near it: {some(near, NAMES_SHOWN)}."
        return spec.error(f"there is no such setting in {where}. {advice}")

    def _refusal(self, parameter: Parameter) -> str | None:
        """Says why a parameter is never tuned, whoever asks."""
        if _SEED.search(in_snake_case(parameter.name)):
            return "a seed is never tuned, since its gain would be luck."
        if parameter.is_fixed:
            return f"its line in {parameter.path} is marked as fixed."
        for flag in parameter.flags:
            if flag.startswith("--") and re.search(rf"{re.escape(flag)}(?![\w-])", self.command):
                return f"the command gives {flag}, so its default has no effect. Drop that flag."
        return None

    def _asked_for(self, parameter: Parameter, spec: ParamSpec, name: str) -> Setting:
        if spec.domain is None:
            guess = self.guess(parameter)
            if guess is None:
                example = f"{spec.pattern}=a,b,c or {spec.pattern}=2..12"
                cause = f"no values can be guessed from {spelt(parameter.value)}"
                raise spec.error(f"{cause}. Give them, as in {example}.")
            return self._setting(parameter, name, guess)
        try:
            return self._setting(parameter, name, fitted(spec.domain, parameter))
        except ValueError as error:
            which = "" if name else f"for {parameter.address}, "
            raise spec.error(f"{which}{error}") from None

    def _setting(self, parameter: Parameter, name: str, domain: Domain) -> Setting:
        name = name or naming.shortest_name(parameter, [*self.editable, *self.locked])
        return Setting(name, parameter.path, parameter.address, domain, parameter.value)


def too_many(count: int) -> UsageError:
    """Returns the error for a space that is too large to search."""
    return UsageError(
        f"There are {count:,} settings to tune, and the limit is {MAX_SETTINGS}. "
        "Name some with --param, or narrow --edit."
    )


def names_of(parameters: Sequence[Parameter]) -> list[str]:
    """Returns the parameters' own names, each once."""
    return list(dict.fromkeys(each.name for each in parameters))


def _typed_name(spec: ParamSpec, matches: Sequence[Parameter]) -> str:
    """Returns the name that the user gave a setting, or nothing if it stood for several."""
    is_item = matches[0].name.endswith("]") and not spec.pattern.endswith("]")
    if spec.is_glob or len(matches) > 1 or is_item:
        return ""
    return f"{spec.path}:{spec.pattern}" if spec.path else spec.pattern
