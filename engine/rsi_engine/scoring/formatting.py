"""Has a project's own formatters tidy a patch, which costs less than asking a model to."""

from rsi_engine.files.line_endings import plain
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util import keys


async def formatted(evaluator: Evaluator, code: str) -> str:
    """Returns the patch formatted. A file that was not in the formatter's style is left alone."""
    task = evaluator.task
    if not isinstance(task, RepositoryTask):
        return code
    job = task.style_job(code, only_formatters=True)
    report = (await evaluator.do(job)).style if job.tools else None
    if not (report and report.formatted):
        return code
    edits = {path: plain(keys.masked(text)) for path, text in report.formatted.items()}
    return task.file_set(code).edited(edits).code
