"""Ctrl-C as a request to stop, which a long computation honors when its work is in one piece.

Python turns Ctrl-C into a KeyboardInterrupt at whatever line is running. In the middle of a sweep
that leaves a chain half updated, and inside a weak-reference callback, of which saving a file runs
thousands, Python prints the exception and carries on as if nothing had happened. So work that
must not be torn runs inside `deferred`, where a signal only sets a flag for the work to look at.
"""

import contextlib
import signal
import threading
import time
from collections.abc import Iterable, Iterator

# A further Ctrl-C stops the work where it is, unless it comes as soon as this after the first.
# People press the key twice, and wrappers such as `make` pass on a signal that we also got.
REPEAT_SECONDS = 2.0


class StopRequest:
    """Whether someone has asked the program to stop.

    Attributes
    ----------
    made : bool
        Whether a signal has arrived.
    deferred : bool
        Whether a signal now only sets `made`. Otherwise it raises KeyboardInterrupt too.
    has_unsaved_work : bool
        The deferring work sets this once it has results that exist only in memory, so that the
        command knows that they are worth waiting for.
    """

    def __init__(self) -> None:
        self.made = False
        self.deferred = False
        self.has_unsaved_work = False
        self._made_at = 0.0

    def on_signal(self, number: int, frame: object) -> None:
        if not self.made:
            self.made = True
            self._made_at = time.monotonic()
            if not self.deferred:
                raise KeyboardInterrupt
        elif number == signal.SIGINT and time.monotonic() - self._made_at > REPEAT_SECONDS:
            raise KeyboardInterrupt


# Python delivers signals to the main thread alone, so other threads never see a request.
_of_this_thread = threading.local()


def current() -> StopRequest:
    """The request that a loop should look at. Outside `deferred` it is one that is never made."""
    request = getattr(_of_this_thread, "request", None)
    return request if request is not None and request.deferred else StopRequest()


@contextlib.contextmanager
def listening(signals: Iterable[int]) -> Iterator[StopRequest]:
    """Take these signals as requests to stop, and restore their handlers afterwards."""
    request = StopRequest()
    with contextlib.ExitStack() as undo:
        _of_this_thread.request = request
        undo.callback(setattr, _of_this_thread, "request", None)
        if threading.current_thread() is threading.main_thread():
            for number in signals:
                undo.callback(signal.signal, number, signal.signal(number, request.on_signal))
        yield request


@contextlib.contextmanager
def deferred() -> Iterator[StopRequest]:
    """Hold Ctrl-C back until the block ends. Of nested blocks, the outermost raises it.

    SIGTERM is held back too if the program has given it Ctrl-C's handler. A handler of the
    program's own is left alone.
    """
    with contextlib.ExitStack() as stack:
        request = getattr(_of_this_thread, "request", None)
        if request is None:
            as_ctrl_c = [
                number
                for number in (signal.SIGINT, signal.SIGTERM)
                if signal.getsignal(number) is signal.default_int_handler
            ]
            request = stack.enter_context(listening(as_ctrl_c))
        if request.deferred:
            yield request
            return
        request.deferred = True
        try:
            yield request
        finally:
            request.deferred = False
            request.has_unsaved_work = False
    if request.made:
        raise KeyboardInterrupt
