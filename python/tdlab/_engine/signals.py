"""Lets a run save before a signal ends it."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any

_ENDINGS = (signal.SIGTERM, signal.SIGHUP)  # a scheduler's time limit; a closed terminal


class _Ended(BaseException):
    """Carries the signal's number."""


@contextlib.contextmanager
def _handling(numbers: Iterable[int], react: Callable[[int], None]) -> Iterator[None]:
    owner = os.getpid()
    usual: dict[int, Any] = {}

    def handle(number: int, frame: FrameType | None) -> None:
        if os.getpid() == owner:
            react(number)
        else:  # a worker that was forked meanwhile
            signal.signal(number, usual[number])
            signal.raise_signal(number)

    try:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            for number in numbers:
                usual[number] = signal.signal(number, handle)
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def unwinding() -> Iterator[None]:
    """A signal that would end the process at once first unwinds the stack, as Ctrl-C does."""

    def unwind(number: int) -> None:
        raise _Ended(number)

    try:
        with _handling([x for x in _ENDINGS if signal.getsignal(x) == signal.SIG_DFL], unwind):
            yield
    except _Ended as ended:
        signal.raise_signal(ended.args[0])
        raise SystemExit(128 + ended.args[0]) from None  # a container's first process outlives it


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Ctrl-C and those signals wait until the block is done."""
    caught: list[int] = []
    numbers = [x for x in (signal.SIGINT, *_ENDINGS) if signal.getsignal(x) is not None]
    try:
        with _handling(numbers, caught.append):
            yield
    finally:
        if caught:
            signal.raise_signal(caught[0])
