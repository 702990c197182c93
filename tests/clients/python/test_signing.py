"""Signatures, with the key files that the Rust side uses."""

from generated.msgrpc import Connection, SetupError
from generated.msgrpc.errors import Dropped
from generated.msgrpc.signing import ReplayGuard
from generated.plant import PlantClient
from support import KEYS, PATIENCE, URL, Case, take


class Signing(Case):
    def test_signed_traffic_passes_and_forgeries_and_replays_do_not(self) -> None:
        self.assertEqual(self.plant.sleep(702), 0, "without signatures the forger wins")
        for algorithm, key in (("Ed25519", "notepad.key"), ("HMAC", "hmac/hmi.hmac")):
            self.order(f"restart with {algorithm}")
            with Connection(URL, name="hmi", key=KEYS / key, trust=KEYS / algorithm.lower()) as connection:
                plant = PlantClient(connection, timeout=PATIENCE)
                alarms = plant.alarm()
                plant.set_owner("é")
                plant.raise_("signed", idempotency_key='"\\\u2028😀', fence="é")
                self.assertEqual(take(alarms, 1), ["signed"])
                self.assertEqual(list(plant.export(3, 100)), [1, 2, 3])
                self.assertEqual(plant.sleep(702), 702)
                with self.fails("Forbidden", may_have_run=False):
                    plant.secret()

    def test_an_answer_under_another_key_is_not_accepted(self) -> None:
        self.order("restart with Ed25519")
        plant = self.plant_at(URL, key=KEYS / "ed25519/hmi.key", trust=KEYS / "wrong")
        with self.assertLogs("msgrpc") as logs:
            with self.fails("Timeout", may_have_run=True):
                plant.dispense(timeout=2)
            self.until(lambda: logs.records)
        self.assertIn("signature does not match", logs.output[0])

    def test_a_peer_whose_answer_could_not_be_checked_is_not_called(self) -> None:
        connection = self.enterContext(Connection(URL, name="hmi", trust=KEYS / "hmac"))
        with self.fails("TransportError", may_have_run=False, saying="no key is trusted for rig"):
            PlantClient(connection, "rig").dispense()

    def test_a_bad_key_file_is_named(self) -> None:
        for file in ("ed25519/hmi.pub", "broker.key", "absent.key"):
            with self.assertRaisesRegex(SetupError, file):
                Connection(URL, name="hmi", key=KEYS / file)
        with self.assertRaisesRegex(SetupError, "weak.plantServer"):
            Connection(URL, name="hmi", trust=KEYS / "weak")

    def test_the_replay_guard_refuses_the_stale_and_the_forgotten(self) -> None:
        guard, now = ReplayGuard(capacity=2), 1_000_000
        for age, nonce in enumerate("abc"):
            guard.admit(nonce, now + age, now)
        for nonce, timestamp in (("a", now), ("c", now + 2), ("d", now + 60_001)):
            self.assertRaises(Dropped, guard.admit, nonce, timestamp, now)
        guard.admit("d", now + 60_000, now)
        self.assertRaises(Dropped, ReplayGuard().admit, "e", now - 60_001, now)
