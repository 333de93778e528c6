"""Plans runs on repositories: what is copied, what may change, what is shown and what is refused."""

import os
import zipfile
from io import BytesIO

import pytest

from rsi_engine.files.repository import listing, snapshot
from rsi_engine.launching.planning import make_plan
from rsi_engine.tasks.registry import task_of
from rsi_engine.util.errors import UsageError
from support.repositories import commit_all, contents, git, write_tree

RUST = "pub fn f() -> u8 {\n    1\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn one() {\n        assert_eq!(super::f(), 1);\n    }\n}\n"
FILES = {
    "src/pkg/__init__.py": "",
    "src/pkg/core.py": "SIZE = 8\n",
    "src/pkg/latest.py": "x = None\n",
    "src/lib.rs": RUST,
    "src/latin.c": b"/* caf\xe9 */",
    "run.py": "import numpy\n",
    "config.yaml": "lr: 0.1\n",
    "tests/helpers.py": "",
    "pyproject.toml": "",
    ".gitignore": "data/\n",
    "data/x.py": "",
}
MODEL = {"model": "m", "base_url": "http://127.0.0.1:9"}


def planned(root="repo", **options):
    plan = make_plan(str(root), {"command": "python run.py"} | options)
    return task_of(plan.task, plan.files.__getitem__)


@pytest.mark.parametrize("is_git", [True, False])
def test_the_snapshot_is_the_working_tree_as_it_is(is_git):
    root = write_tree(
        "repo",
        FILES
        | {
            "gone.py": "",
            "env/pyvenv.cfg": "",
            "env/lib/a.py": "",
            "runs/a/engine.lock": "",
            "runs/a/best.py": "",
            "a.o": "",
            "src/__pycache__/a.pyc": "",
        },
    )
    if is_git:
        git(root, "init", "--quiet")
        git(root, "add", "src/pkg", "gone.py")
        commit_all(
            write_tree(root / "vendor", {"v.c": "int v;", ".gitignore": "v.bin", "v.bin": ""})
        )
    (root / "gone.py").unlink()
    write_tree(root, {"src/pkg/core.py": "SIZE = 9\n", "né w.sh": "", "big.csv": bytes(10**7 + 1)})
    (root / "né w.sh").chmod(0o755)
    before = contents(root)
    archive, ignored, *_ = snapshot.capture(root)
    copied = zipfile.ZipFile(BytesIO(archive))
    extra = {"vendor/v.c", "vendor/.gitignore"} if is_git else set()
    assert set(copied.namelist()) == FILES.keys() - {"data/x.py"} | {"né w.sh"} | extra
    assert set(ignored) == {"data", "env", "big.csv", "a.o"} | (
        {"vendor/v.bin"} if is_git else set()
    )
    assert copied.read("src/pkg/core.py") == b"SIZE = 9\n"
    assert copied.getinfo("né w.sh").external_attr >> 16 == 0o100755
    assert contents(root) == before


@pytest.mark.parametrize(
    ("edit", "allowed", "refused"),
    [
        (
            (),
            "src/pkg/core.py src/pkg/latest.py src/pkg/json.py src/fast.c helper.py",
            "config.yaml run.py",
        ),
        (("**/*.py",), "src/pkg/core.py helper.py", "src/lib.rs run.py"),
        (
            ("src", "!src/pkg/latest.py"),
            "src/pkg/core.py src/lib.rs",
            "helper.py src/pkg/latest.py",
        ),
        (("!src/lib.rs",), "src/pkg/core.py", "src/lib.rs config.yaml"),
        (("./run.py", "*.yaml"), "run.py config.yaml", "src/pkg/core.py src/run.py"),
    ],
)
def test_what_may_change(edit, allowed, refused):
    root = write_tree("repo", FILES)
    (root / "src/out").symlink_to("/tmp")
    never = """tests/helpers.py src/test_new.py src/pkg/core_test.go bench.py benches/b.rs conftest.py
        src/pkg/conftest.py src/sitecustomize.py src/x.pth build.rs Makefile pyproject.toml .git/config
        .cargo/config.toml pytest.py numpy.py src/time.py json/__init__.py data/x.py src/latin.c
        ../x.py /etc/x.py src/../run.py src//a.py src/out/x.py src/pkg src/lib.rs/x.py"""
    protection = planned(edit=edit, **MODEL).protection
    assert [path for path in allowed.split() if protection.refusal(path)] == []
    assert [path for path in f"{refused} {never}".split() if not protection.refusal(path)] == []


@pytest.mark.parametrize(
    "command",
    [
        "npm run -s perf",
        "make time",
        "bash go.sh",
        "make -C direct",
        "bash strict.sh",
        "bash -c 'cd ml && python score.py'",
        'python "$PWD/ml/score.py"',
        "python -m ml.score",
    ],
)
def test_a_script_that_a_command_runs_indirectly_is_protected(command):
    files = {
        "package.json": '{"scripts": {"perf": "python ml/score.py"}}',
        "Makefile": "time: ml/model.py\n\t$(PYTHON) -u ml/score.py",
        "go.sh": "python3 ml/score.py",
        "direct/Makefile": "../ml/model.py: x\n\t@N=3 ../ml/score.py --fast",
        "strict.sh": "python -W error -X dev \\\n  ml/score.py",
    }
    write_tree("repo", files | {"ml/score.py": "", "ml/model.py": "", "held/case.py": ""})
    protection = planned(command=command, holdout=f"{command} held/", **MODEL).protection
    assert [path for path in protection.editable if path[-3:] != ".sh"] == ["ml/model.py"]
    assert protection.hidden == {"held/case.py"}


def test_files_that_only_a_glob_of_the_held_out_command_names_are_hidden():
    write_tree("repo", FILES | {"cases/seen1.py": "", "cases/held1.py": "", "cases/held2.py": ""})
    commands = {"command": "python run.py cases/seen*", "holdout": "python run.py cases/*.py"}
    assert planned(**commands, **MODEL).protection.hidden == {"cases/held1.py", "cases/held2.py"}


@pytest.mark.parametrize(
    ("options", "editable"),
    [
        ({}, "src/perf/matmul.py kit/__init__.py kit/profiler/core.py sum.c main.c"),
        (
            {"setup": "cc main.c sum.c"},
            "src/perf/matmul.py kit/__init__.py kit/profiler/core.py sum.c",
        ),
        (
            {"command": "hyperfine 'python kit/profiler/core.py' -N", "edit": ["kit"]},
            "kit/__init__.py",
        ),
    ],
)
def test_ordinary_source_is_not_locked_for_its_name(options, editable):
    names = "src/perf/matmul.py kit/__init__.py kit/profiler/core.py sum.c perf/run.py"
    locked = "docs/conf.py kit/tests/a.py kit/benchmarks/b.py examples/c.py"
    files = dict.fromkeys(f"{names} {locked}".split(), "")
    write_tree("repo", files | {"main.c": "int main(void) {}"})
    assert sorted(planned(**options, **MODEL).protection.editable) == sorted(editable.split())


def test_comments_make_no_new_program():
    write_tree("repo", FILES)
    task = planned(**MODEL)
    commented = task.file_set("").edited({"src/pkg/core.py": "SIZE = 8  # Why.\n"}).code
    assert commented and task.fingerprint(commented) == task.fingerprint("")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"direction": "maximize"}, "--direction needs --metric"),
        ({"command": None, "check": "true"}, "--check is for a repository"),
        ({"command": " "}, "--command must"),
        ({"edit": ["*.java"]}, "matches no file"),
        ({"edit": ["tests"]}, "only matches protected files"),
        ({"edit": ["src/latin.c"]}, "not UTF-8"),
        ({"edit": ["run.py"]}, "the editable files have none"),
        ({}, "none of these is known to be one: SIZE.*--param SIZE"),
        ({"param": ["SIZ"]}, "no such setting in the editable files. Near it: SIZE"),
        ({"param": ["run.py:SIZE"]}, "run.py is no editable file"),
        ({"param": ["SEED"]}, "a seed is never tuned"),
        ({"concurrency": 2}, "Timings run one at a time"),
        ({"max_steps": 5}, "does not apply to a repository"),
        ({"program": "x.patch"}, "takes no --program"),
    ],
)
def test_a_mistake_is_named(options, words):
    write_tree("repo", FILES)
    with pytest.raises(UsageError, match=words):
        planned(**options)


def test_a_tree_that_is_too_large_or_has_nothing_to_edit_is_refused(monkeypatch):
    with pytest.raises(UsageError, match=r"exact path of one with --edit"):
        planned(write_tree("lone", {"run.py": "x = 1.0"}))
    with pytest.raises(UsageError, match="whole home folder"):
        planned(os.environ["HOME"])
    root = write_tree("repo", FILES)
    monkeypatch.setattr(snapshot, "MAX_SNAPSHOT_BYTES", 100)
    with pytest.raises(UsageError, match=r"too large.*src has"):
        planned(root)
    monkeypatch.setattr(listing, "MAX_FILES", 5)
    with pytest.raises(UsageError, match="over 5 files"):
        planned(root)
