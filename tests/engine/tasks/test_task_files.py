"""Checks how a run copies a task: exactly, without keys, and with large data left in place."""

from pathlib import Path

import pytest
import yaml

from rsi_engine.launching.planning import make_plan
from rsi_engine.tasks import files
from rsi_engine.util.errors import UsageError
from support.cli import rsi
from support.tasks import evaluate, write_tree

KEY = "sk-proj-" + "a1B2" * 10


def task(scorer="def evaluate(program, seed): return 1", **more):
    return write_tree(
        "task", {"task.toml": "", "program.py": "X = 1.0", "evaluate.py": scorer} | more
    )


async def test_files_are_copied_byte_for_byte_and_read_as_python_reads_them():
    scorer = "# coding: cp1251\r\nAPI_KEY = 'MY_API_KEY'\r\ndef evaluate(p, s): return (p.W == 'да') + len(API_KEY)"
    more = {"program.py": "#!/usr/bin/python\n# coding: koi8-r\nW = 'да'".encode("koi8-r")}
    more["cases.json"] = b'{"api_key": "name of a field"}\r\n'
    more["config.yaml"] = b"llm:\r\n  api_key: ${OPENAI_API_KEY} # caf\xe9\r\n"
    more["README.md"] = b"export OPENAI_API_KEY='sk-your-key'"
    plan = make_plan(str(folder := task(scorer.encode("cp1251"), **more)), {})
    assert plan.files == {path.name: path.read_bytes() for path in folder.iterdir()}
    assert plan.task.program == "#!/usr/bin/python\n# coding: utf-8\nW = 'да'"
    assert (await evaluate(folder))[0].score == 11


@pytest.mark.parametrize(
    "line",
    [f"client = make({KEY!r})", "os.environ['X_API_KEY'] = 'sk-short'", "k = 'in-the-environment'"],
)
def test_a_key_in_code_is_masked(line, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", "in-the-environment")
    plan = make_plan(str(task(**{"helper.py": f"import os\n{line}"})), {})
    assert line.split("'")[-2].encode() not in plan.files["helper.py"]
    assert list(plan.task.with_keys) == ["helper.py"]


@pytest.mark.parametrize("value", ["hunter2", '"hunter2"', ">\n    hunter2"])
def test_a_key_is_masked_in_any_text_and_blanked_in_another_tools_config(value):
    more = {"config.yaml": f"llm:\n  api_key: {value}\n  models: [{{name: big, api_key: hunter2}}]"}
    more |= {"a.json": f'{{"token": "{KEY}", "n": 1}}', "notes.md": f"Use {KEY}."}
    plan = make_plan(str(task(**more)), {})
    blank = {"api_key": "", "models": [{"name": "big", "api_key": ""}]}
    assert yaml.safe_load(plan.files["config.yaml"]) == {"llm": blank}
    assert KEY.encode() not in plan.files["a.json"] + plan.files["notes.md"]


@pytest.mark.parametrize("sandbox", [pytest.param("docker", marks=pytest.mark.docker), "local"])
def test_large_data_is_mounted_read_only_and_hidden_from_the_program(sandbox):
    scorer = """
        import os
        def evaluate(program, seed):
            print("the scorer speaks")
            assert not program.can_read(os.path.realpath("data/huge.bin"))
            assert not os.access("data/huge.bin", os.W_OK) or os.getcwd() != "/sandbox/task"
            return os.path.getsize("data/huge.bin")
    """
    program = (
        "def can_read(path):\n    try: return bool(open(path))\n    except OSError: return False"
    )
    folder = task(scorer, **{"data/small.txt": "", "program.py": program})
    with (folder / "data/huge.bin").open("wb") as huge:
        huge.truncate(size := 2 * files.MAX_COPIED_BYTES)
    flags = ["--sandbox", sandbox, "--unconfined"]
    assert "the scorer speaks" in rsi("eval", folder, *flags).stdout
    assert f'"score": {size}' in rsi("eval", folder, *flags, "--json").stdout
    rsi("run", folder, *flags, "--proposals", 1, "--out", "run")
    assert not Path("run/task/data").exists()
    assert b"scorer speaks" not in Path("run/events.db").read_bytes()
    (folder / "data").rename("moved")
    assert "no longer there" in rsi("resume", "run", "--proposals", 1, code=2).stderr


def test_only_data_is_mounted_and_a_task_with_too_much_else_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_COPIED_FILES", 6)
    many = {f"lib/cases/{n}.txt": "" for n in range(9)}
    plan = make_plan(str(task(**many, **{"lib/a.py": "", "few/1.txt": ""})), {})
    assert (
        list(plan.task.mounted) == ["lib/cases"] and {"lib/a.py", "few/1.txt"} < plan.files.keys()
    )
    with pytest.raises(UsageError, match="50 MB and 6 files"):
        make_plan(str(task(**{f"{n}.py": "" for n in range(9)})), {})
