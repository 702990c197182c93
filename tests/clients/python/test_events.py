"""Events, gaps and overflow."""

from generated.msgrpc import Missed, NewEpoch
from generated.plant import PlantClient
from support import PATIENCE, Case, take


class Subscriptions(Case):
    def test_one_stream_can_leave_and_another_keep_receiving(self) -> None:
        with self.plant.alarm() as staying:
            with self.plant.alarm() as leaving:
                self.plant.raise_("both")
                self.assertEqual(take(leaving, 1), ["both"])
            self.plant.raise_("one")
            self.assertEqual(take(staying, 2), ["both", "one"])
            self.assertEqual(list(leaving), [])
            self.assertIsNone(staying.get(0.01))

    def test_repeats_gaps_unreadable_events_and_epochs(self) -> None:
        expected = ["one", Missed(2), "four", Missed(1), NewEpoch("b"), "nine"]
        self.assertEqual(take(self.rig.alarm(), 6), expected)

    def test_a_stream_that_is_not_read_keeps_the_newest(self) -> None:
        flood = PlantClient(self.connection, "rig", "flood", timeout=PATIENCE).alarm()
        self.assertEqual(take(flood, 2), [Missed(6), "7"])

    def test_a_refused_subscription_is_an_error(self) -> None:
        with self.fails("ClassNotFound", may_have_run=False):
            PlantClient(self.connection, path="elsewhere").alarm()
