"""The one progress bar of a run."""

import sys

from tqdm import tqdm

# A log file keeps every redraw, so there the bar is drawn only this often.
LOG_FILE_SECONDS = 10


class ItemProgress(tqdm):
    """Counts finished items, and estimates the time that is left from the mean rate of this run."""

    def __init__(self, total: int, label: str, shown: bool = True) -> None:
        hidden = {} if shown else {"disable": True}  # Left unset, TQDM_DISABLE decides.
        super().__init__(total=total, desc=label, unit="item", smoothing=0, miniters=0, dynamic_ncols=True, **hidden)
        if not sys.stderr.isatty():
            self.mininterval = LOG_FILE_SECONDS
        self._replies = 0

    def add_reply(self) -> None:
        """Shows that the run is alive while no item ends, as in long dialogues."""
        self._replies += 1
        self.set_postfix_str(f"{self._replies:,} replies", refresh=False)
        self.update(0)

    def add_item(self, replayed: bool) -> None:
        """An item that was replayed from the journal or the cache took no time, so it stays out of the rate."""
        if not self.disable:
            self.initial += replayed
            self.update()
