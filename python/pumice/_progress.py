"""A line on the terminal while a long step runs."""

import sys
import time

_QUIET_SECONDS = 1.0


class ProgressLine:
    """Shows a step's progress once it has taken a second, and erases the line when the step ends."""

    def __init__(self) -> None:
        self._started: float | None = None
        self._shown = False

    def __call__(self, stage: str, done: int, total: int) -> None:
        if done >= total:
            if self._shown:
                print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._started, self._shown = None, False
        elif self._started is None:
            self._started = time.monotonic()
        elif time.monotonic() - self._started > _QUIET_SECONDS and sys.stderr and sys.stderr.isatty():
            print(f"\r\x1b[Kpumice: {stage} {100 * done // total}%", end="", file=sys.stderr, flush=True)
            self._shown = True
