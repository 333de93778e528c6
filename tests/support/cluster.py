"""A real Dask scheduler and real worker processes, on loopback."""

import contextlib
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from support.cli import wait_for

_ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextlib.contextmanager
def reserved_port():
    """Gives a port where nothing listens, and which Linux hands to no other socket meanwhile.

    A server that asks for it by number may still listen there.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


class Cluster:
    """Runs a scheduler and its workers for the length of a `with` block."""

    def __init__(self, workers=2, threads=2):
        self._first_workers = workers
        self._threads = threads
        self._started = []
        self.workers = []

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            self._folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            self._port = cleanup.enter_context(reserved_port())
            cleanup.callback(self._kill_all)
            self.address = f"tcp://127.0.0.1:{self._port}"
            self.start_scheduler()
            for _ in range(self._first_workers):
                self.add_worker(self._threads)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def start_scheduler(self):
        """Starts a scheduler at the cluster's address, and waits until it answers."""
        self.scheduler = self._start("scheduler", "--port", self._port)
        with self._explaining_failure():
            wait_for(self._answers)

    def add_worker(self, threads=1):
        """Starts one more worker, and does not wait for it."""
        worker = self._start("worker", self.address, "--no-nanny", "--nthreads", threads)
        self.workers.append(worker)

    def wait_for_workers(self):
        """Waits until every living worker has joined the scheduler."""
        from distributed import Client

        living = sum(worker.poll() is None for worker in self.workers)
        with self._explaining_failure(), Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(living, timeout=90)

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *map(str, arguments), *_ON_LOOPBACK]
        with (self._folder / "log").open("ab") as log:
            process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        self._started.append(process)
        return process

    def _answers(self):
        assert self.scheduler.poll() is None, "the scheduler has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    @contextlib.contextmanager
    def _explaining_failure(self):
        try:
            yield
        except Exception as error:
            error.add_note(f"Dask printed:\n{(self._folder / 'log').read_text()}")
            raise

    def _kill_all(self):
        for process in self._started:
            process.kill()
            process.wait()
