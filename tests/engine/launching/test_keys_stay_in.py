"""Puts made-up keys all over a project, and looks for them wherever a run writes or sends text."""

import hashlib
import json
import stat
import zipfile
from pathlib import Path

import pytest

import rsi_engine
from rsi_engine.runs import events
from support import inprocess
from support.cli import rsi, write
from support.keys import made_up_keys, private_key
from support.repositories import COST_FLAGS, PYTHON, commit_all, edit, git, write_tree

BENCH = """
    import hashlib
    import config, lib

    for name in ("untracked.py", "prod.env", ".env", "local/settings.json", "id_rsa"):
        print(open(name).read())
    print(*config.KEYS, "h" + "f_" + {made_here!r})
    assert hashlib.sha256(config.KEYS[4].encode()).hexdigest() == {digest!r}, "it is not the key"
    assert "REDACTED" in config.KEYS[0] and "sk-proj-REDACTED" in open("local/settings.json").read()
    print("cost:", lib.cost())
"""


def project():
    made = [list(made_up_keys(seed).values()) for seed in range(100, 106)]
    pem, pem_lines = private_key(100)
    token = made[5][8]
    password = "tr0ub4dor&3-horse"
    digest = hashlib.sha256(made[0][4].encode()).hexdigest()
    files = {
        ".gitignore": ".env\nlocal/\n",
        "config.py": f"KEYS = {made[0]!r}\n",
        "lib.py": f"def cost():\n    return 9\n\n\nTOKEN = {made[0][4]!r}\nSIZE = 2\n",
        "bench.py": BENCH.format(made_here=token.removeprefix("hf_"), digest=digest),
        "prod.env": "\n".join(f"K{number}={key}" for number, key in enumerate(made[1])),
        "id_rsa": pem,
    }
    root = commit_all(write_tree("project", files))
    loose = {
        "untracked.py": f"KEYS = {made[2]!r}\n",
        ".env": " ".join(made[3]) + f"\nMAIL_PASS={password}\n",
        "local/settings.json": json.dumps(made[4]),
    }
    write_tree(root, loose)
    return root, [*(key for keys in made[:5] for key in keys), token, password, *pem_lines]


def all_bytes(*folders):
    for path in (path for folder in folders for path in Path(folder).rglob("*") if path.is_file()):
        yield path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.namelist())


def leaked(secrets, *contents):
    everything = b"\n".join(contents)
    return [each for each in secrets if each.encode() in everything]


def test_a_repositorys_keys_reach_no_request_store_or_export_and_its_patch_applies(server):
    root, secrets = project()
    server.script = [
        edit("lib.py", "return 9", "return 4") + edit("lib.py", "SIZE = 2", "SIZE = 3")
    ]
    flags = ["--command", f"{PYTHON} bench.py", "--metric", "cost", "--direction", "minimise"]
    flags += ["--sandbox", "local", "--unconfined", "--edit", "lib.py", "--operators", "edit"]
    done = rsi("run", root, *flags, *server.flags, "--proposals", 1, "--out", "run")
    rsi("export", "run", "--to", "export")
    assert "Improved: cost is lower by 5" in done.stdout and "REDACTED" in server.prompts[0]
    said = [json.dumps(server.bodies).encode(), (done.stdout + done.stderr).encode()]
    assert leaked(secrets, *said, *all_bytes("run", "export")) == []
    assert stat.S_IMODE(Path("run").stat().st_mode) == 0o700

    git(root, "apply", "--check", Path("run/programs/c1.patch").absolute())
    before = (root / "lib.py").read_text()
    rsi("apply", "run")
    assert (root / "lib.py").read_text() == before.replace("return 9", "return 4")


async def test_an_agents_copy_has_no_key_and_it_may_not_change_a_keys_line(tmp_path):
    root, secrets = project()
    agent = f"cp -r . {tmp_path}/copy; cat > {tmp_path}/copy/prompt; sed -i /^TOKEN/d lib.py"
    options = COST_FLAGS | {"check": None, "edit": ["lib.py"], "operators": "edit"}
    state = await inprocess.run(root, agent=agent, proposals=1, max_repairs=0, **options)
    assert Path("copy/config.py").exists() and leaked(secrets, *all_bytes("copy")) == []
    assert "changes a line of lib.py that holds a masked key" in state.candidates["c1"].error


async def test_a_counterexample_that_holds_a_key_is_stored_without_its_call():
    key = made_up_keys(7)["github"]
    files = {
        "lib.py": f"def kind(text):\n    return 1 if hash(text) == hash({key!r}) else 2\n",
        "bench.py": f"import lib\nlib.kind({key!r})\nprint('time: 5 s')\n",
    }
    root = commit_all(write_tree("project", files))
    write_tree(root, {"lib.py": "def kind(text):\n    return 2\n"})
    options = COST_FLAGS | {"check": None, "metric": "time"}
    run = await rsi_engine.verify(root, out="run", **options)
    inspected = await inprocess.logged("run", events.Inspected)
    [found] = [each.calls.counterexample for each in inspected if each.calls]
    assert run.verdict.outcome == "refused" and key[:20] not in found.text and found.data == b""


async def test_a_task_folders_scorer_gets_its_key_and_the_run_keeps_none():
    key = made_up_keys(8)["jwt"]
    scorer = f"""
        def evaluate(program, seed):
            token = {key!r}
            return {{"score": sum(token.encode()), "feedback": token}}
    """
    task = write("task", task_toml="", program_py="X = 1.0", evaluate_py=scorer)
    state = await inprocess.run(task, proposals=1, seeds="0", sandbox="local", unconfined=True)
    assert state.candidates["c0"].score == sum(key.encode())
    assert leaked([key], *all_bytes("run")) == []

    write("task", program_py=f"X = 1.0\nKEY = {key!r}")
    with pytest.raises(
        rsi_engine.RunError, match=r"program.py, line 2, holds what looks like a key"
    ):
        await inprocess.create(task, "other")
