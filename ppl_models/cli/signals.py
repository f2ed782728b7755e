"""How a command stops: gently if it can, and in a few seconds in any case.

Ctrl-C, a scheduler's SIGTERM and a closed terminal's SIGHUP all ask the command to stop. Python
only acts on a signal between two lines of the main thread, and a single line may compile for half a
minute. So a second thread watches for signals too, and ends the process if it has not ended by
itself. That harms no file, since each is written whole or not at all.
"""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Iterator

from inference.drivers import interrupts
from ppl_models.cli.output import INTERRUPTED

GRACE_SECONDS = 3.5  # a command has this long to finish its round and write its checkpoint


@contextlib.contextmanager
def stopping_promptly(saves_results: bool) -> Iterator[interrupts.StopRequest]:
    """Take the signals as requests to stop, and enforce them.

    With `saves_results`, work that exists only in memory is waited for, however long it takes to
    save. A second Ctrl-C gives up on that.
    """
    names = ("SIGINT", "SIGTERM", "SIGHUP")
    known = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # A signal that is ignored, as under nohup, stays so.
    signals = [number for number in known if signal.getsignal(number) is not signal.SIG_IGN]
    with interrupts.listening(signals) as request:
        if threading.current_thread() is not threading.main_thread():
            yield request
            return
        # Python writes the number of each signal to this socket at once, whatever is running.
        reader, writer = socket.socketpair()
        writer.setblocking(False)
        ended = threading.Event()

        def watch() -> None:
            if not _wait_for_signal(reader, signals) or ended.wait(GRACE_SECONDS):
                return
            while saves_results and request.has_unsaved_work:
                if ended.wait(GRACE_SECONDS):
                    return
            _exit_at_once()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        earlier_socket = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        try:
            yield request
        finally:
            ended.set()
            signal.set_wakeup_fd(earlier_socket)
            with contextlib.suppress(OSError):
                writer.shutdown(socket.SHUT_WR)
            watcher.join()
            writer.close()
            reader.close()


def _wait_for_signal(reader: socket.socket, signals: list[int]) -> bool:
    """True when one of these signals arrives, or False when the socket is closed."""
    while received := reader.recv(1):
        if received[0] in signals:
            return True
    return False


def _exit_at_once() -> None:
    import psutil  # seldom needed

    with contextlib.suppress(psutil.Error):
        for child in psutil.Process().children():  # `check` works in a second process
            child.kill()
    with contextlib.suppress(OSError):
        os.write(2, b"\ninterrupted\n")
    os._exit(INTERRUPTED)
