"""Loads the shipped templates, and reads and checks a user's own."""

from pathlib import Path
from typing import TYPE_CHECKING

from rsi_engine.files import excerpts
from rsi_engine.util.errors import UsageError, suggest
from rsi_engine.util.files import read_text
from rsi_engine.util.markdown import fenced

if TYPE_CHECKING:
    import jinja2

TEMPLATES = Path(__file__).with_name("templates")
RETIRED_TEMPLATE = "repository.md"
CACHE_POINT = "\ue000cache point\ue000"  # Templates put it after text that later prompts repeat.
_RUN_FILTERS = ("attempts", "measurements", "printed")  # A run's `Prompts` defines these.
_OTHER_VARIABLES = {"candidates"}  # Templates are given these, though no shipped one reads them.


def new_environment(*own_folders: Path) -> "jinja2.Environment":
    """Returns a Jinja sandbox that looks in these folders before it takes a shipped template."""
    import jinja2.sandbox

    jinja = jinja2.sandbox.SandboxedEnvironment(
        loader=jinja2.FileSystemLoader([*own_folders, TEMPLATES]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    jinja.globals["cache_point"] = CACHE_POINT
    jinja.filters["fenced"] = _fenced
    jinja.filters["number"] = _number
    jinja.filters["clipped"] = excerpts.clipped
    jinja.filters["outlined"] = excerpts.outlined
    jinja.filters["briefly"] = excerpts.briefly
    return jinja


def read_overrides(folder: Path) -> dict[str, bytes]:
    """Reads a user's templates, and checks them now, while a mistake costs nothing."""
    if not folder.is_dir():
        raise UsageError(f"--prompts {folder} is not a folder.")
    jinja = new_environment()
    jinja.filters |= dict.fromkeys(_RUN_FILTERS, str)  # To check a template, only names are needed.
    shipped = {path.name: path for path in sorted(TEMPLATES.glob("*.md"))}
    known = _OTHER_VARIABLES.union(*(_variables_of(path, jinja) for path in shipped.values()))
    overrides = {}
    for path in sorted(folder.glob("[!.]*")):
        name = path.name.lower()
        if name == RETIRED_TEMPLATE:
            raise UsageError(
                f"{path} is no longer a prompt: a repository uses edit.md, rewrite.md, remix.md, "
                "new.md and repair.md, as other tasks do. Copy it to each of those names that it "
                "should replace, and delete it."
            )
        if name not in shipped:
            raise UsageError(f"{path} is not the name of a prompt. {suggest(name, shipped)}")
        unknown = sorted(_variables_of(path, jinja) - known)
        if unknown:
            advice = suggest(unknown[0], sorted(known))
            raise UsageError(f"{path} uses {unknown[0]!r}, which no prompt is given. {advice}")
        overrides[name] = read_text(path).encode()
    return overrides


def _variables_of(path: Path, jinja: "jinja2.Environment") -> set[str]:
    import jinja2.meta

    try:
        return jinja2.meta.find_undeclared_variables(jinja.parse(read_text(path)))
    except jinja2.TemplateSyntaxError as error:
        raise UsageError(f"{path}, line {error.lineno}: {error.message}") from None


def _number(number: float | None) -> str:
    # A repository has no fixed limits, which templates written for one file would print.
    return "any" if number is None else f"{number:.6g}"


def _fenced(text: str, language: str = "") -> str:
    """Wraps text in a code fence longer than any inside it, so that it cannot break out."""
    return fenced(text.rstrip(), language)
