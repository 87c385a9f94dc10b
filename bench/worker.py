"""Keeps one engine loaded in a process of its own, and has it run when its turn comes."""

import multiprocessing
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from engines import Engine, load_engine
from workload import BenchError, Tensors, Workload

SETTLE_LIMIT_SECONDS = 5.0


def time_turn(engine: Engine, seconds: float) -> list[float]:
    """Runs for `seconds`, and at least once. Gives each run's time in milliseconds."""
    engine.run()  # untimed: it wakes the pool and takes the caches back from the last engine
    times = []
    deadline = time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        engine.run()
        end = time.perf_counter()
        times.append((end - start) * 1000)
        if end >= deadline:
            return times


def other_threads_are_running() -> bool:
    for task in Path("/proc/self/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # the thread has just ended
            state = (task / "stat").read_text().rpartition(")")[2].split()[0]
            if state == "R" and int(task.name) != threading.get_native_id():
                return True
    return False


def settle() -> None:
    """Waits for the thread pool to stop spinning, which would slow the next engine's turn."""
    deadline = time.monotonic() + SETTLE_LIMIT_SECONDS
    while other_threads_are_running():
        if time.monotonic() > deadline:
            raise BenchError(f"its threads still spin {SETTLE_LIMIT_SECONDS:g} s after a run")
        time.sleep(0.002)


def serve(pipe: Connection, name: str, workload: Workload, threads: int) -> None:
    """The child: sends its version, then answers requests until the parent ends it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        engine = load_engine(name, workload, threads)
        reply: Any = engine.version
        while True:
            settle()
            pipe.send(reply)
            match pipe.recv():
                case ("turn", seconds):
                    reply = time_turn(engine, seconds)
                case ("outputs",):
                    engine.run()
                    reply = engine.outputs()
    except (EOFError, ConnectionError):
        pass  # the parent is gone
    except Exception as error:  # each engine has types of its own, and not all of them pickle
        pipe.send(BenchError(str(error) or repr(error)))


class Worker:
    """The parent's handle. Each method returns only when the child is quiet again."""

    def __init__(self, name: str, workload: Workload, threads: int) -> None:
        self.name = name
        context = multiprocessing.get_context("spawn")
        self.pipe, child_end = context.Pipe()
        self.process = context.Process(
            target=serve, args=(child_end, name, workload, threads), daemon=True
        )
        self.process.start()
        child_end.close()  # or a crash would not show as the end of the pipe
        self.version: str = self.ask(None)

    def outputs(self) -> Tensors:
        outputs: Tensors = self.ask(("outputs",))
        return outputs

    def take_turn(self, seconds: float) -> list[float]:
        times: list[float] = self.ask(("turn", seconds))
        return times

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()

    def ask(self, request: tuple[Any, ...] | None) -> Any:
        try:
            if request:
                self.pipe.send(request)
            reply = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            code = self.process.exitcode or 0
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            raise BenchError(f"{self.name}: its process died ({cause})") from None
        if isinstance(reply, BenchError):
            raise BenchError(f"{self.name}: {reply}")
        return reply
