"""Clean accuracy as soon as it is known, then a progress bar on a terminal."""

from contextlib import ExitStack

from tqdm import tqdm

from p2s_fast.attacks import Progress
from p2s_fast.experiments.tables import accuracy_line


class Bar(Progress, ExitStack):
    def begin(self, clouds: int, correct: int, attacked: int) -> None:
        print(accuracy_line(correct, clouds), flush=True)
        # Clouds finish a batch at a time, so the rate is the overall one.
        bar = tqdm(total=attacked, desc="Attacking", unit="cloud", smoothing=0, disable=None)
        self._bar = self.enter_context(bar)

    def advance(self, finished: int) -> None:
        self._bar.update(finished)
