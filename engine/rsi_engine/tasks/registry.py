"""Lists the kinds of task. A folder is loaded by the first kind that recognises it."""

from rsi_engine.config.task import TaskSpec
from rsi_engine.tasks.base import ReadTaskFile, Task
from rsi_engine.tasks.external.harbor import HarborTask
from rsi_engine.tasks.external.openevolve import OpenEvolveTask
from rsi_engine.tasks.external.shinka import ShinkaTask
from rsi_engine.tasks.external.skydiscover import SkyDiscoverTask
from rsi_engine.tasks.function import FunctionTask
from rsi_engine.tasks.policy import PolicyTask
from rsi_engine.tasks.repository.change import ChangeTask
from rsi_engine.tasks.repository.task import RepositoryTask

TASK_KINDS: dict[str, type[Task]] = {
    "policy": PolicyTask,
    "harbor": HarborTask,
    "function": FunctionTask,
    "skydiscover": SkyDiscoverTask,
    "openevolve": OpenEvolveTask,
    "shinka": ShinkaTask,
    "repository": RepositoryTask,
    "change": ChangeTask,
}


def task_of(spec: TaskSpec, read_file: ReadTaskFile | None = None) -> Task:
    """Gives a task its behaviour. A repository needs `read_file` for anything about its files."""
    return TASK_KINDS[spec.kind](spec, read_file or dict[str, bytes]().__getitem__)
