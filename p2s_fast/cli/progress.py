"""What commands say while they work."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from p2s_fast.attacks import Progress
from p2s_fast.experiments.tables import accuracy_line


@contextmanager
def logging_to_terminal(package: str) -> Iterator[None]:
    """Shows the package's messages on stderr, above any progress bar."""
    logger, handler = logging.getLogger(package), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with logging_redirect_tqdm([logger]):
            yield
    finally:
        logger.removeHandler(handler)


class Bar(Progress, ExitStack):
    """Clean accuracy as soon as it is known, then a progress bar on a terminal."""

    def begin(self, clouds: int, correct: int, attacked: int) -> None:
        print(accuracy_line(correct, clouds), flush=True)
        # Clouds finish a batch at a time, so the rate is the overall one.
        bar = tqdm(total=attacked, desc="Attacking", unit="cloud", smoothing=0, disable=None)
        self._bar = self.enter_context(bar)

    def advance(self, finished: int) -> None:
        self._bar.update(finished)
