"""Brings a plug-in's exception back to the caller.

Compiled callbacks cannot raise; they pass their exception to the unraisable hook. Concurrent calls
share one hook, which the last to finish takes away.
"""

import contextlib
import sys
import threading
from collections.abc import Iterator

from tdlab import _core
from tdlab.errors import RuleError


class _Hook:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.listeners: dict[int, list[BaseException | None]] = {}
        self.usual = sys.unraisablehook

    def __call__(self, unraisable: "sys.UnraisableHookArgs") -> None:
        if not threading.current_thread().name.startswith("Dummy"):  # not a thread of the core's
            self.usual(unraisable)
            return
        for causes in list(self.listeners.values()):
            causes.append(unraisable.exc_value)

    @contextlib.contextmanager
    def listening(self, causes: list[BaseException | None]) -> Iterator[None]:
        with self.lock:
            if sys.unraisablehook is not self:
                self.usual = sys.unraisablehook
                sys.unraisablehook = self
            self.listeners[id(causes)] = causes
        try:
            yield
        finally:
            with self.lock:
                del self.listeners[id(causes)]
                if not self.listeners and sys.unraisablehook is self:
                    sys.unraisablehook = self.usual


_HOOK = _Hook()


@contextlib.contextmanager
def reporting(learner_name: str, *, listen: bool) -> Iterator[None]:
    causes: list[BaseException | None] = [None]
    try:
        with _HOOK.listening(causes) if listen else contextlib.nullcontext():
            yield
    except _core.RuleFailure as failure:
        cause = causes[-1]
        how = f"raised {cause!r}" if cause else f"returned {failure.args[0]} instead of TDLAB_OK"
        raise RuleError(f"the rule {learner_name} {how}; fix it and run again") from cause
