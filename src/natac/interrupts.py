"""A signal that stops the work, wherever it lands."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

REPEAT_SECONDS = 0.1


@contextmanager
def stopped_by(number: int) -> Iterator[None]:
    """After this signal, the block ends in `KeyboardInterrupt`.

    One is not enough: Python drops it in a garbage collector's callback, such as JAX's, and so
    does an environment's bare `except`. So it is raised again until the block is left.
    A program's own handler for the signal stays.
    """
    previous = signal.getsignal(number)
    standard = previous in (signal.default_int_handler, signal.SIG_DFL)
    if not standard or threading.current_thread() is not threading.main_thread():
        yield
        return
    received = repeating = False
    left = threading.Event()

    def interrupt(*_: Any) -> None:
        nonlocal received, repeating
        received, repeated, repeating = True, repeating, False
        cleaning_up = left.is_set() or sys.exception() is not None
        if not (repeated and cleaning_up):
            raise KeyboardInterrupt

    def repeat() -> None:
        nonlocal repeating
        while not left.wait(REPEAT_SECONDS):
            if received:
                repeating = True
                _thread.interrupt_main(signal.Signals(number))

    def report(dropped: Any) -> None:
        if dropped.exc_type is not KeyboardInterrupt:
            usual_report(dropped)

    usual_report, sys.unraisablehook = sys.unraisablehook, report
    repeater = threading.Thread(target=repeat, daemon=True)
    repeater.start()
    signal.signal(number, interrupt)
    try:
        yield
    except Exception as error:
        if not received:
            raise
        # An extension module that is interrupted as it loads raises ImportError instead.
        raise KeyboardInterrupt from error
    finally:
        left.set()
        repeater.join()
        signal.signal(number, previous)
        sys.unraisablehook = usual_report
    if received:
        raise KeyboardInterrupt
