"""Where a subscriber stands in each epoch's count, and what it is told when the count breaks."""

from dataclasses import dataclass

_MOST_EPOCHS = 64


@dataclass(frozen=True)
class Missed:
    """This many events were emitted, and will not be delivered."""

    count: int


@dataclass(frozen=True)
class NewEpoch:
    """The server has restarted, or another replica speaks. Nobody can say what was missed."""

    epoch: str


@dataclass
class _Cursor:
    seq: int
    is_baseline: bool
    """The count was only reported, so events up to it may still be on their way."""


class Cursors:
    def __init__(self) -> None:
        self._by_epoch: dict[str, _Cursor] = {}

    def is_empty(self) -> bool:
        return not self._by_epoch

    def is_repeat(self, epoch: str, seq: int) -> bool:
        cursor = self._by_epoch.get(epoch)
        return cursor is not None and not cursor.is_baseline and seq <= cursor.seq

    def event(self, epoch: str, seq: int) -> Missed | NewEpoch | None:
        """An event has arrived, and is not a repeat."""
        notice = self.report(epoch, seq - 1)
        self._by_epoch[epoch] = _Cursor(seq, is_baseline=False)
        return notice

    def report(self, epoch: str, seq: int) -> Missed | NewEpoch | None:
        """The server has counted to `seq`."""
        is_first = self.is_empty()
        cursor = self._by_epoch.pop(epoch, None)
        # Replicas emit side by side, each under its own epoch. The one longest unheard is first.
        self._by_epoch[epoch] = cursor or _Cursor(seq, is_baseline=True)
        if len(self._by_epoch) > _MOST_EPOCHS:
            del self._by_epoch[next(iter(self._by_epoch))]
        if cursor is None:
            return None if is_first else NewEpoch(epoch)
        if seq <= cursor.seq:
            return None
        self._by_epoch[epoch] = _Cursor(seq, is_baseline=False)
        return Missed(seq - cursor.seq)
