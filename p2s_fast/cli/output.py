"""What commands say: results on stdout, and progress and remarks on stderr."""

from __future__ import annotations

import json
import logging
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from enum import IntEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from p2s_fast import runs


class Status(IntEnum):
    DONE = 0
    BAD_INPUT = 2
    SOME_UNREAD = 3
    BELOW_THRESHOLD = 4
    INTERRUPTED = 130
    PIPE_CLOSED = 141


def say(options: Namespace, text: str, record: Any) -> None:
    printable = text.encode(errors="backslashreplace").decode()  # File names need not be UTF-8.
    print(json.dumps(record) if options.json else printable, flush=True)


def warn(remark: str) -> None:
    print(f"p2s: warning: {remark}", file=sys.stderr)


def remark_on(finished: Sequence[runs.Run]) -> Status:
    """Says once what the user should know of these runs."""
    summaries = [run.summary for run in finished]
    for remark in dict.fromkeys(remark for summary in summaries for remark in summary.remarks):
        warn(remark)
    causes = dict.fromkeys(failure["cause"] for summary in summaries for failure in summary.failed)
    for cause in causes:
        print(f"p2s: not read: {cause}", file=sys.stderr)
    return Status.SOME_UNREAD if causes else Status.DONE


@contextmanager
def logging_to_terminal(package: str) -> Iterator[None]:
    """Shows the package's messages on stderr, above any progress bar."""
    from tqdm.contrib.logging import logging_redirect_tqdm

    logger, handler = logging.getLogger(package), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with logging_redirect_tqdm([logger]):
            yield
    finally:
        logger.removeHandler(handler)


class Bar(ExitStack):
    """A `runs.Watcher` that shows the rate and the time left, on a terminal only."""

    def __init__(self, shown: bool = True) -> None:
        super().__init__()
        self._shown = shown and sys.stderr.isatty()
        self._bar: Any = None

    def __call__(self, done: int, total: int) -> None:
        if not self._shown:
            return
        from tqdm import tqdm

        if self._bar is None or self._bar.total != total or done < self._bar.n:
            self.close()
            # Clouds finish a batch at a time, so the rate is the overall one.
            bar = tqdm(None, "Attacking", total, initial=done, unit="cloud", smoothing=0)
            self._bar = self.enter_context(bar)
        self._bar.update(done - self._bar.n)
