"""A terminal progress line for long operations."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_INITIAL_DELAY_SECONDS = 1.0


@contextmanager
def show_progress(get_status: Callable[[], str]) -> Iterator[None]:
    """Display the elapsed time and the result of `get_status` while the block runs, if stderr is a terminal."""
    if not sys.stderr.isatty() or threading.current_thread() is not threading.main_thread():
        yield
        return
    start_time, stop_event = time.monotonic(), threading.Event()

    def render_until_stopped() -> None:
        if stop_event.wait(_INITIAL_DELAY_SECONDS):
            return
        while not stop_event.wait(0.2):
            print(
                f"\r{time.monotonic() - start_time:4.0f} s  {get_status()[:70]}\x1b[K",
                end="",
                file=sys.stderr,
                flush=True,
            )
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    render_thread = threading.Thread(target=render_until_stopped, daemon=True)
    render_thread.start()
    try:
        yield
    finally:
        stop_event.set()
        render_thread.join()
