"""Progress and the time left, for `verbose`."""

import sys
import time


class Progress:
    def __init__(self, total: float, verbose: int) -> None:
        self._total, self._verbose, self._done = total, verbose, 0.0
        self._start = time.monotonic()
        self._shown = -float("inf")

    def advance(self, amount: float) -> None:
        self._done += amount
        share, now = self._done / self._total, time.monotonic()
        finished = share > 1 - 1e-9
        if self._verbose and (finished or now - self._shown > 0.5):
            elapsed, self._shown = now - self._start, now
            print(
                f"\r[importance] {share:4.0%} done, {elapsed:.0f} s elapsed, "
                f"{abs(elapsed / share - elapsed):.0f} s left  ",
                end="\n" if finished else "",
                file=sys.stderr,
                flush=True,
            )
