"""Lists the kinds of task. A folder is loaded by the first kind that recognises it."""

from rsi_engine.config.task import TaskSpec
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.function import FunctionTask
from rsi_engine.tasks.openevolve import OpenEvolveTask
from rsi_engine.tasks.policy import PolicyTask
from rsi_engine.tasks.shinka import ShinkaTask

TASK_KINDS: dict[str, type[Task]] = {
    "policy": PolicyTask,
    "function": FunctionTask,
    "openevolve": OpenEvolveTask,
    "shinka": ShinkaTask,
}


def task_of(spec: TaskSpec) -> Task:
    return TASK_KINDS[spec.kind](spec)
