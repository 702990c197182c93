"""What the tests share."""

import logging
import os
import time
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from generated.msgrpc import Connection, Event, Events, RpcError
from generated.plant import AlarmEvent, PlantClient

URL = os.environ["MSGRPC_URL"]
PROXY = os.environ["RIG_PROXY"]
KEYS = Path(os.environ["RIG_KEYS"])
PATIENCE = 30

logging.getLogger("msgrpc").addHandler(logging.NullHandler())


class Case(unittest.TestCase):
    """Each test has a plant that has just started."""

    def setUp(self) -> None:
        self.connection = self.enterContext(Connection(URL, name="tester"))
        self.plant = PlantClient(self.connection, timeout=PATIENCE)
        self.rig = PlantClient(self.connection, "rig", timeout=PATIENCE)
        self.order("restore")
        self.order("restart")

    def order(self, order: str) -> Any:
        return self.rig.echo(order)

    def plant_at(self, url: str, name: str = "hmi", **options: Any) -> PlantClient:
        return PlantClient(self.enterContext(Connection(url, name=name, **options)), timeout=PATIENCE)

    @contextmanager
    def fails(self, code: str, *, may_have_run: bool, saying: str = "") -> Iterator[None]:
        with self.assertRaises(RpcError) as caught:
            yield
        error = caught.exception
        self.assertEqual((error.code, error.may_have_run), (code, may_have_run), error)
        self.assertIn(saying, error.message)

    def until(self, holds: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not holds():
            self.assertLess(time.monotonic(), deadline, "the condition never held")
            time.sleep(0.02)


def take(alarms: Events[AlarmEvent], count: int) -> list[object]:
    """The next updates, with each event as its text."""
    updates = [alarms.get(PATIENCE) for _ in range(count)]
    return [update.data["text"] if isinstance(update, Event) else update for update in updates]
