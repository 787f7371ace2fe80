"""Hosts made of network namespaces, with Dask's own programs running on them."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from support import Project, require, wait_until

PATIENCE = 4  # seconds of silence after which a machine counts as lost
IMPATIENT = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": f"{PATIENCE}s"}

# For Project.counter: each trial notes who trains it, and waits at epoch 2 until `go` exists.
# While it waits it keeps writing to its folder, as no fence on checkpoints could prevent.
WAITS = """
while epoch == 2 and not (HERE / "go").exists():
    with open(trial.dir / "writers.txt", "a") as file:
        file.write(f"{os.getpid()} {os.environ.get('PLACE')}\\n")
    time.sleep(0.02)
"""


class Host:
    """A network of its own, with nothing but loopback until it is wired to another."""

    def __init__(self, logs):
        tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
        allowed = tools and subprocess.run(["unshare", "-n", "true"]).returncode == 0
        require(allowed, "iproute2, and root for network namespaces")
        self._logs, self._started = Path(logs), []
        self._holder = subprocess.Popen(["unshare", "-n", "cat"], stdin=subprocess.PIPE)
        self.pid, self.environment = self._holder.pid, {}
        wait_until(lambda: psutil.Process(self.pid).name() == "cat")
        self.call("ip", "link", "set", "lo", "up")

    def command(self, *words):
        return ["nsenter", "-t", str(self.pid), "-n", *map(str, words)]

    def call(self, *words, cwd=None):
        environment = {**os.environ, **self.environment}
        done = subprocess.run(
            self.command(*words), env=environment, cwd=cwd, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self, *words, env=None):
        with (self._logs / f"{self.pid}-{len(self._started)}.log").open("w") as log:
            process = subprocess.Popen(
                self.command(*words),
                env={**os.environ, **self.environment, **(env or {})},
                cwd=self._logs,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        process.log = Path(log.name)
        self._started.append(process)
        return process

    def wire(self, other, here, there):
        self.call(*f"ip link add name wire type veth peer name wire netns {other.pid}".split())
        for host, address in ((self, here), (other, there)):
            host.call("ip", "address", "add", f"{address}/24", "dev", "wire")
            host.call("ip", "link", "set", "wire", "up")

    def scheduler(self, ip="127.0.0.1", port=8786):
        options = f"--host {ip} --port {port} --no-dashboard --dashboard-address 127.0.0.1:0"
        process = self.start(sys.executable, "-m", "dask", "scheduler", *options.split())
        process.address = f"tcp://{ip}:{port}"
        return process

    def worker(self, scheduler, name, *flags, ip="127.0.0.1", env=None, under=()):
        options = f"--name {name} --host {ip} --no-dashboard --dashboard-address 127.0.0.1:0"
        words = (sys.executable, "-m", "dask", "worker", scheduler.address, *options.split())
        return self.start(
            *under, *words, "--nthreads", 1, *flags, env={"PLACE": name, **(env or {})}
        )

    def close(self):
        for process in self._started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self._holder.communicate()


def joined(*workers):
    wait_until(lambda: all("Registered to" in worker.log.read_text() for worker in workers))


class HostedProject(Project):
    """A project whose commands run on a Host."""

    def __init__(self, root, host):
        super().__init__(root)
        self.host = host

    def start(self, *arguments, env=None):
        return super().start(*arguments, env={**self.host.environment, **(env or {})})

    def command(self, *words):
        return self.host.command(*words)

    def writers(self):
        """For each waiting trial, the (process, place) that wrote to it, once for each turn."""
        turns = []
        for path in sorted(self.study.glob("trials/*/writers.txt")):
            lines = path.read_text().split("\n")[:-1]
            changes = [line for i, line in enumerate(lines) if not i or line != lines[i - 1]]
            turns.append([(int(line.split()[0]), line.split()[1]) for line in changes])
        return [turn for turn in turns if turn]

    def await_writers(self, run, count):
        def is_there():
            assert run.poll() is None, run.communicate()[0]
            return sum(map(len, self.writers())) >= count

        wait_until(is_there, 60)
        return [writer for turns in self.writers() for writer in turns]

    def finish(self, run, expect=0):
        (self.root / "go").touch()
        output = run.communicate(timeout=60)[0]
        assert run.returncode == expect, output
        return output

    def assert_whole(self, trials):
        """Each epoch of each trial was trained and recorded once, by one writer at a time."""
        epochs = [(trial, epoch) for trial in range(trials) for epoch in (1, 2, 3)]
        assert list(self.results.status) == ["complete"] * trials
        assert sorted(zip(self.history.trial, self.history.epoch, strict=True)) == epochs
        assert sorted(self.trained()) == epochs
        assert all(len(set(turns)) == len(turns) for turns in self.writers()), self.writers()
        assert not any(event.get("crashed") for event in self.events("end"))
        assert not list(self.study.glob(".cluster-*"))


@contextmanager
def two_hosts(folder):
    """Wired hosts of one core and of two. Gives the first, the `cluster`, and the Dask workers."""
    with closing(Host(folder)) as near, closing(Host(folder)) as far:
        near.wire(far, "10.9.0.1", "10.9.0.2")
        scheduler = near.scheduler("10.9.0.1")
        workers = [
            host.worker(scheduler, name, "--no-nanny", "--nthreads", number, ip=f"10.9.0.{number}")
            for number, host, name in ((1, near, "near"), (2, far, "far"))
        ]
        joined(*workers)
        yield near, {"dask": scheduler.address}, workers


@pytest.fixture(name="pair", scope="module")
def hosted_pair(tmp_path_factory):
    with two_hosts(tmp_path_factory.mktemp("hosts")) as pair:
        yield pair


@pytest.fixture(name="project")
def hosted_project(tmp_path, pair):
    with closing(HostedProject(tmp_path, pair[0])) as project:
        yield project
