"""Reads a reply for a program of one file, or for a repository that is held in memory."""

import io
import stat
import zipfile

from rsi_engine.config.repository import Repository
from rsi_engine.files.file_set import OneFile
from rsi_engine.files.repository.patched import PatchedSnapshot
from rsi_engine.files.repository.protection import Protection
from rsi_engine.files.repository.snapshot import Snapshot
from rsi_engine.proposing.replies.reader import read_reply


def repository_of(texts):
    """Returns the file set of a repository in which every file but its benchmark may change."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in (texts | {"bench.sh": "true\n"}).items():
            member = zipfile.ZipInfo(path)
            member.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(member, text)
    snapshot = Snapshot(buffer.getvalue())
    repository = Repository(root="/repo", command="sh bench.sh", edit=("*",))
    return PatchedSnapshot(snapshot, Protection(repository, snapshot), "", repository.root)


def changed_by(reply, texts):
    """Returns the new text of each file that a reply changes in a repository."""
    files = repository_of(texts)
    return dict(read_reply(reply, files, files).files.changed)


def parse_alone(reply, old, suffix="py", truncated=False):
    files = OneFile(f"main.{suffix}", old)
    parsed = read_reply(reply, files, files, truncated=truncated)
    return parsed.files.code, parsed.name, parsed.description


def read_alone(reply, old, suffix="py", truncated=False):
    return parse_alone(reply, old, suffix, truncated)[0]


def read_as_only_editable(reply, old, suffix="py"):
    files = repository_of({f"main.{suffix}": old})
    return read_reply(reply, files, files).files.read(f"main.{suffix}")


def read_in_repository(reply, old, suffix="py"):
    changed = changed_by(reply, {f"main.{suffix}": old, "other.py": "pass\n"})
    assert list(changed) == [f"main.{suffix}"]
    return changed[f"main.{suffix}"]
