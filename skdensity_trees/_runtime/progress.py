"""What ``verbose`` prints."""

import time
from datetime import timedelta

_SECONDS_BETWEEN_LINES = 1.0


class Progress:
    """Prints how much of a job is done and the time left, at most once a second.

    For a job that may stop early, `total` is the most it can take, and so is the time left.
    """

    def __init__(self, title: str, total: float, verbose: int) -> None:
        self.title = title
        self.total = total
        self.verbose = verbose
        self._done = 0.0
        self._started = time.monotonic()
        self._printed = -float("inf")

    def advance(self, amount: float = 1.0, note: str = "") -> None:
        self._done += amount
        now = time.monotonic()
        finished = self._done >= self.total * (1 - 1e-9)
        if not self.verbose or (now - self._printed < _SECONDS_BETWEEN_LINES and not finished):
            return
        self._printed = now
        share = 1.0 if finished else self._done / self.total
        spent = now - self._started
        left = spent * (1 - share) / max(share, 1e-9)
        line = f"[{self.title}] {share:4.0%}, {_clock(spent)} spent, {_clock(left)} left"
        print(f"{line}; {note}" if note else line, flush=True)

    def finish(self, note: str = "") -> None:
        """Close a job that stopped early."""
        if self._done < self.total * (1 - 1e-9):
            self.advance(self.total - self._done, note)


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
