"""Stores a small run of each kind that the current format has no archive of yet.

Run it before a release: `PYTHONPATH=tests python tests/release/store_runs.py [NAME ...]`.
"""

import contextlib
import json
import os
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

from rsi_engine.runs.storage.database import FORMAT_VERSION
from support.cli import count, query, rsi, show, spawn, wait_for, write
from support.inprocess import HILL, climber, write_hill
from support.model_server import ModelServer, Raw, delta, fenced, sse
from support.noisy import replies, write_noisy
from support.repositories import commit_all, edit, write_tree
from support.stored import ARCHIVES

ONE_JOB = "--concurrency 1 --generation-concurrency 1"
SHORT = "--heldout-seeds 1000-1009 --max-steps 100"
TINY = f"--hidden 8 --seeds 0-1 --steps 6000 --device cpu {SHORT}"
SEARCHES = {
    "learned": f"MountainCarContinuous-v0 --seeds 0-7 {SHORT} --controller dqn --proposals 2 --operators tune,mutate",
    "policy": f"CartPole-v1 --seeds 0-7 {SHORT} --proposals 14",
    "blackjack": "blackjack --seeds 0-1 --heldout-seeds 1000-1001 --max-steps 40 --operators mutate --proposals 4",
    "bitcoin": "bitcoin --max-steps 40 --operators mutate --proposals 4",
    "alphaevolve": "hill --search alphaevolve --proposals 25",
    "shinka": "hill --search shinka --proposals 25",
    "lineage": "hill --search lineage --proposals 25",
    "sample": "hill --search sample --proposals 25",
    "cull": "hill --search lineage --families 2 --batch-size 3 --cull-percent 50 --proposals 14",
    "reseed": "hill --search alphaevolve --variant original --migration-interval 4 --proposals 14",
    "solve": "circle-packing --env-arg n=3 --operators solve --proposals 1",
    "openevolve": "external --proposals 3",
}
# Each is stopped once it has logged this many points of its curves, so that it has a checkpoint.
STOPPED_STUDIES = {
    "training": (f"train CartPole-v1 --buffer 300 {TINY}", 12),
    "ppo": (f"train CartPole-v1 --algo ppo {TINY} --steps 40000", 12),
    "reinforce": ("lab reinforce --seeds 0-1 --device cpu", 170),
}
# A user's template that reads every attribute that the release gave to templates.
TEMPLATE = Path(__file__).with_name("edit.md")


def store(name):
    if name in SEARCHES:
        rsi("run", *f"{SEARCHES[name]} {ONE_JOB} --out {name}".split())
    elif name in STOPPED_STUDIES:
        command, points = STOPPED_STUDIES[name]
        viewer = spawn(*command.split(), "--out", name)
        wait_for(lambda: count(name, "observed") > points, 600)
        rsi("stop", name)
        viewer.communicate()
    else:
        OTHERS[name]()


def with_model(name, script, flags):
    with ModelServer() as server:
        server.script = script
        rsi("run", *f"{flags} {ONE_JOB} --out {name}".split(), *server.flags)


def killed_after_a_reply():
    flags = "hill --price 3,15 --population 8 --elites 3 --proposals 40"
    with_model("model", climber(seed=0), flags)
    last_reply = "SELECT max(seq) FROM events WHERE type = 'replied'"
    query("model", f"DELETE FROM events WHERE seq > ({last_reply})")
    running = "json_set(data, '$.status', 'running', '$.reason', null)"
    query("model", f"UPDATE summary SET data = {running}")


def own_prompts():
    write("templates", edit_md=TEMPLATE.read_text())
    with_model(
        "prompts", climber(seed=0), "hill --prompts templates --operators edit --proposals 3"
    )


def tie_won_by_the_shorter_program():
    write_hill("noisy-hill", noisy=True)
    script = [fenced(HILL.format(", ".join(["3.0"] * 8)) + f"x = {'1' * n}") for n in (9, 3, 6)]
    with_model("tie", script, "noisy-hill --seeds 0-99 --heldout-seeds 1000-1001 --proposals 4")


def noisy_with_a_verdict():
    write_noisy(folder="noisy-task")
    with_model("noisy", replies([0.0, 3.0, 1.0, 0.5, 2.5]), "noisy-task --proposals 5")


def fixed_instances():
    sets = (
        'instances = ["1", "2"]\nvalidation_instances = ["3", "4", "5"]\nheldout_instances = ["6"]'
    )
    scorer = "def evaluate(program, instance):\n    return program.VALUE * int(instance) ** 0.1\n"
    write_noisy(folder="cases", toml=sets, scorer=scorer)
    with_model("instances", replies([1.0, 3.0, 2.0]), "cases --proposals 3")


def repository():
    """Its commands are the shell's own, so that it resumes on any machine."""
    files = {
        "cost.sh": ". ./a.sh; . ./b.sh; echo cost: $((A + B))",
        "a.sh": "A=10\n",
        "b.sh": "B=1\n",
    }
    write_tree("costs", files)
    flags = (
        "--metric cost --direction minimise --edit a.sh --edit b.sh --proposals 1 --sandbox local"
    )
    with ModelServer() as server:
        server.script = ["READ: b.sh", edit("a.sh", "A=10", "A=4") + edit("b.sh", "B=1", "B=01")]
        flags += f" --unconfined --operators edit {ONE_JOB} --out repository"
        with mock.patch.dict(os.environ, PATH=os.defpath, HOME="/home/user"):
            rsi("run", "costs", "--command", "sh cost.sh", *flags.split(), *server.flags)


def verified_change():
    root = commit_all(write_tree("sums", {"cost.sh": ". ./a.sh; echo cost: $A", "a.sh": "A=10\n"}))
    (root / "a.sh").write_text("A=4\n")
    flags = (
        "--metric cost --direction minimise --edit a.sh --sandbox local --unconfined --out verify"
    )
    with mock.patch.dict(os.environ, PATH=os.defpath, HOME="/home/user"):
        rsi("verify", root, "--command", "sh cost.sh", *flags.split())


def changed_after_a_lost_call():
    answer, cut = climber(seed=0), iter([Raw([*sse(delta("half"), done=False).chunks, None])])
    flags = "hill --price 3,15 --max-tokens 1000 --proposals 3"
    with_model("changed", lambda prompt: next(cut, None) or answer(prompt), flags)
    rsi("resume", "changed", "--model", "none", "--controller", "bandit", "--proposals", 3)


def fork():
    rsi("run", *f"hill --operators mutate --proposals 6 {ONE_JOB} --out forked".split())
    rsi("fork", "forked", "--proposals", 2, "--out", "fork")
    query(
        "fork",
        "UPDATE events SET data = json_set(data, '$.origin.path', '/runs/forked') WHERE seq = 1",
    )


def agent():
    flags = f"hill --operators edit --proposals 2 {ONE_JOB} --out agent"
    rsi("run", *flags.split(), "--agent", "sed -i 's/1[.]0/2.0/' program.py")


def shortened_policy():
    flags = "CartPole-v1 --proposals 5 --operators tune --max-steps 30 --confirm 30"
    flags += " --heldout-seeds 1000-1009 --sandbox local"
    rsi("run", *flags.split(), *ONE_JOB.split(), "--out", "short")


def codelab():
    rsi("lab", "codelab", "--published", "--seeds", "0-1", "--device", "cpu", "--out", "codelab")


OTHERS = {
    "model": killed_after_a_reply,
    "prompts": own_prompts,
    "tie": tie_won_by_the_shorter_program,
    "noisy": noisy_with_a_verdict,
    "instances": fixed_instances,
    "repository": repository,
    "verify": verified_change,
    "codelab": codelab,
    "changed": changed_after_a_lost_call,
    "fork": fork,
    "agent": agent,
    "short": shortened_policy,
}


def archive(name, path):
    query(name, "VACUUM")
    shown = show(name)
    del shown["path"]
    if shown["best"]:
        del shown["best"]["path"]
    for offer in shown["short"]:
        del offer["path"]
    Path(name, "shown.json").write_text(json.dumps(shown))
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as zipped:
        for file in sorted(Path(name).rglob("[!.]*")):
            if file.name not in ("run.log", "engine.lock") and file.suffix not in (".png", ".pyc"):
                zipped.write(file, file.relative_to(name))


def main():
    folder = ARCHIVES / str(FORMAT_VERSION)
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["XDG_STATE_HOME"] = scratch
        write_hill()
        write(
            "external",
            initial_program_py="def guess():\n    return 0.6\n",
            evaluator_py="import runpy\ndef evaluate(path):\n    return {'combined_score': -abs(runpy.run_path(path)['guess']() - 1)}",
        )
        for name in sys.argv[1:] or [*SEARCHES, *STOPPED_STUDIES, *OTHERS]:
            if not (path := folder / f"{name}.zip").exists():
                store(name)
                archive(name, path)


if __name__ == "__main__":
    main()
