"""A real Dask scheduler and real worker processes, on loopback."""

import socket
import subprocess
import sys
import tempfile

from support.cli import wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cluster:
    def __init__(self, workers=2, threads=2):
        self._sizes, self._port = (workers, threads), free_port()
        self.address = f"tcp://127.0.0.1:{self._port}"
        self.workers, self._started, self._folder = [], [], tempfile.TemporaryDirectory()

    def __enter__(self):
        self.start_scheduler()
        for _ in range(self._sizes[0]):
            self.add_worker(self._sizes[1])
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()
        self._folder.cleanup()

    def start_scheduler(self):
        self.scheduler = self._start("scheduler", "--port", self._port)
        wait_for(self._answers)

    def add_worker(self, threads=1):
        self.workers.append(
            self._start("worker", self.address, "--no-nanny", "--nthreads", threads)
        )

    def wait_for_workers(self):
        from distributed import Client

        living = sum(worker.poll() is None for worker in self.workers)
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(living, timeout=90)

    def _start(self, *arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *map(str, arguments), *local]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._started.append(subprocess.Popen(command, cwd=self._folder.name, **quiet))
        return self._started[-1]

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0
