"""Child processes: starting them, stopping them and reading what they cost."""

import ctypes
import os
import pwd
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

HOST = "127.0.0.1"
PROJECT = Path(__file__).resolve().parents[2]

Argv = Sequence[str | int | Path]


class Failure(Exception):
    """Something under test, or a tool that it needs, did not work. The message says what."""


def run_main(main: Callable[[], int]) -> NoReturn:
    """Runs a command so that a signal or a failure still stops everything that it started."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # The caller's PGHOST or PGSERVICE must never send a test to a real server.
    for name in [name for name in os.environ if name.startswith("PG") and name != "PG_BIN"]:
        del os.environ[name]
    try:
        sys.exit(main())
    except (Failure, OSError) as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def server_account() -> dict[str, Any]:
    """Popen's arguments for a program that refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": "/"}


def give_to_servers(path: Path) -> None:
    if account := server_account():
        shutil.chown(path, account["user"], account["group"])


@contextmanager
def scratch_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="carpool-") as name:
        give_to_servers(Path(name))
        yield Path(name)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def last_lines(text: str) -> str:
    return " / ".join(line.strip() for line in text.strip().splitlines()[-4:])[-400:]


def call(
    argv: Argv,
    *,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    timeout: float = 600,
    cwd: Path | None = None,
    unprivileged: bool = False,
) -> str:
    """Runs a program to its end and returns its standard output."""
    name = Path(str(argv[0])).name
    place = server_account() if unprivileged else {"cwd": cwd}
    try:
        done = subprocess.run(
            [str(word) for word in argv],
            env={**os.environ, **(env or {})},
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            **place,
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"{name} did not finish in {timeout:.0f} s") from None
    if done.returncode != 0:
        raise Exit(name, done.returncode, done.stdout, done.stderr)
    return str(done.stdout)


class Exit(Failure):
    """A program ended with an error status."""

    def __init__(self, name: str, status: int, stdout: str, stderr: str) -> None:
        super().__init__(f"{name} exited with {status}: {last_lines(stdout + stderr)}")
        self.output = stdout + stderr


class Daemon:
    """A background process that writes to a log file. Leaving its `with` block stops it."""

    def __init__(
        self,
        argv: Argv,
        log: Path,
        *,
        env: Mapping[str, str] | None = None,
        unprivileged: bool = False,
        stop_signal: signal.Signals = signal.SIGKILL,
    ) -> None:
        self._log = log
        self._stop_signal = stop_signal
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [str(word) for word in argv],
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **(server_account() if unprivileged else {}),
            )
        self.pid = self._process.pid

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.send_signal(self._stop_signal)
        self._process.wait()

    def send(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def wait_for_exit(self, timeout: float) -> None:
        """Waits until it has ended by itself, and well."""
        try:
            if self._process.wait(timeout) != 0:
                self.check_alive()
        except subprocess.TimeoutExpired:
            raise Failure(f"process {self.pid} did not exit in {timeout:.0f} s") from None

    def check_alive(self) -> None:
        if self._process.poll() is not None:
            log = last_lines(self._log.read_text(errors="replace"))
            raise Failure(f"exited with {self._process.returncode}: {log}")

    def wait_until(self, ready: Callable[[], object], timeout: float = 60) -> None:
        """Calls `ready` until it stops raising."""
        deadline = time.monotonic() + timeout
        while True:
            self.check_alive()
            try:
                ready()
            except (Failure, OSError) as failure:
                if time.monotonic() > deadline:
                    raise Failure(f"not ready in {timeout:.0f} s: {failure}") from None
                time.sleep(0.005)
            else:
                return

    def wait_for_port(self, port: int) -> None:
        self.wait_until(lambda: socket.create_connection((HOST, port), 1).close())

    def cpu_seconds(self) -> float:
        """User and system time of all threads, exact where /proc rounds to clock ticks."""
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)) != 0:
            raise Failure(f"process {self.pid} is gone")
        return time.clock_gettime(clock.value)

    def compiler_seconds(self) -> float:
        """CPU time of a JVM's compiler threads."""
        nanos = 0
        for thread in Path(f"/proc/{self.pid}/task").iterdir():
            with suppress(OSError):
                if "CompilerThre" in (thread / "comm").read_text():
                    nanos += int((thread / "schedstat").read_text().split()[0])
        return nanos / 1e9

    def resident_mb(self) -> float:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * resource.getpagesize() / 2**20
