"""Has every Python that a command starts import a `sitecustomize` of ours first."""

import re
import shlex

_SETS_PYTHONPATH = re.compile(r"(?<![\w$])PYTHONPATH=")
_SKIPS_SITE = re.compile(r"python[\d.]*(?: +-\w+)* +-\w*S")
# Even with -S, Python imports the module of a warning's class that this variable names.
_IMPORT_BY_WARNING = "export PYTHONWARNINGS=default::sitecustomize.Unused; "
_UNUSED_WARNING = """
class Unused(Warning):
    pass
"""


def sitecustomize(source: str) -> str:
    """Returns the text of a `sitecustomize` that `with_startup` can load in either way."""
    return source + _UNUSED_WARNING


def with_startup(command: str, folder: str) -> str:
    """Puts the folder that holds a `sitecustomize` on the command's PYTHONPATH."""
    quoted = shlex.quote(folder)
    setup = f'export PYTHONPATH={quoted}"${{PYTHONPATH:+:$PYTHONPATH}}"; '
    if _SKIPS_SITE.search(command):
        setup += _IMPORT_BY_WARNING
    return setup + _SETS_PYTHONPATH.sub(lambda found: f"{found[0]}{quoted}:", command)
