import contextlib
import importlib
import os
import sys
import tempfile

NAMES = ("evaluation", "startup", "long_run", "calls", "environments", "openevolve", "engine")
NAMES += ("app", "cluster", "repository", "checking", "caching")
BY_NAME_ONLY = ("training", "no_model", "peer_tasks", "verdicts", "winner", "behaviour", "power")
BY_NAME_ONLY += ("slow_tests", "projects", "early_stopping")
BY_NAME_ONLY += ("tuning",)

if unknown := set(sys.argv[1:]) - {*NAMES, *BY_NAME_ONLY}:
    sys.exit(
        f"There is no benchmark {unknown.pop()}. Choose from {', '.join(NAMES + BY_NAME_ONLY)}."
    )
for name in sys.argv[1:] or NAMES:
    module = importlib.import_module(f"benchmarks.{name}")
    print(f"{name}: {str(module.__doc__).splitlines()[0]}", flush=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["XDG_STATE_HOME"] = folder
        module.main()
