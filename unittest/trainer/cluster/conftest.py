import contextlib
import re
import socket
import subprocess

import numpy as np
import pytest

MODES = {
    "servers": ["--pservers=2"],
    "all_reduce": ["--pservers=0"],
    "hybrid": ["--pservers=2", "--all_reduce"],
}


class Running:
    """A process whose log is read as it comes."""

    def __init__(self, process):
        self.process = process
        self.log = ""

    def until(self, pattern):
        """The match in the next line that has one."""
        while True:
            line = self.process.stderr.readline()
            assert line, self.log
            self.log += line
            if found := re.search(pattern, line):
                return found

    def finish(self, status=0):
        self.log += self.process.stderr.read()
        assert self.process.wait() == status, self.log
        return self.log


class Cluster:
    """Jobs of several processes on loopback, for the project in the test's folder."""

    def __init__(self, project, processes):
        self.project = project
        self.processes = processes

    def words(self, mode, *flags, launcher=()):
        return ["launch", *MODES[mode], *launcher, "--", *self.project.words(*flags)]

    def train(self, mode, *flags, launcher=()):
        return self.project.paddle.succeed(*self.words(mode, *flags, launcher=launcher)).stderr

    def fail(self, mode, *flags, launcher=()):
        return self.project.paddle.fail(*self.words(mode, *flags, launcher=launcher))

    def start(self, *words):
        process = self.processes.enter_context(
            subprocess.Popen(
                [self.project.paddle.binary, *words],
                cwd=self.project.folder,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        self.processes.callback(process.kill)
        return Running(process)

    def start_trainer(self, number, port, *flags):
        """One of two, as a script for PaddlePaddle starts it."""
        place = [f"--trainer_id={number}", "--num_gradient_servers=2", f"--port={port}"]
        return self.start(*self.project.words("--local=false", "--trainer_count=1", *place, *flags))

    @staticmethod
    def free_port():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return probe.getsockname()[1]

    def assert_close(self, folder, expected):
        names = [path.name for path in (self.project.folder / expected).glob("_*")]
        assert names
        for name in names:
            found, wanted = (self.project.values(f"{one}/{name}") for one in (folder, expected))
            np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-5, err_msg=name)


@pytest.fixture
def cluster(project, monkeypatch):
    monkeypatch.delenv("PADDLE_JOB_TOKEN", raising=False)
    monkeypatch.setenv(
        "OMPI_MCA_odls_base_sigkill_timeout", "0"
    )  # or a failed job takes 2 s to end
    with contextlib.ExitStack() as processes:
        yield Cluster(project, processes)
