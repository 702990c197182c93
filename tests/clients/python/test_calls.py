"""Calls, errors, guards and tickets."""

import os
import ssl
from concurrent.futures import ThreadPoolExecutor
from typing import assert_type

from generated.class_2 import ClassClient
from generated.msgrpc import Connection, Method, SetupError, Stub, Ticket, shapes
from generated.plant import PlantClient, Report
from support import KEYS, URL, Case


class Calls(Case):
    def test_values_arrive_unchanged(self) -> None:
        self.assertEqual(assert_type(self.plant.add(1, 0.5), float), 1.5)
        self.assertEqual(self.plant.write_setpoint(-(2**63)), -(2**63))
        self.assertEqual(len(assert_type(self.plant.blob(300_000), bytes)), 300_000)
        value = {"a": [None, True, 2**64 - 1, 0.1, "é😀", b"\0"]}
        self.assertEqual(self.plant.echo(value), value)

    def test_threads_share_a_connection(self) -> None:
        with ThreadPoolExecutor(100) as pool:
            self.assertEqual(list(pool.map(self.plant.echo, range(200))), list(range(200)))

    def test_errors_say_whether_the_method_may_have_run(self) -> None:
        with self.fails("Exception", may_have_run=True, saying="no water"):
            self.plant.fail("no water")
        with self.fails("Forbidden", may_have_run=False):
            self.plant.secret()
        with self.fails("TransportError", may_have_run=False, saying="no peer of that name"):
            PlantClient(self.connection, "nobody").dispense()
        with self.fails("Timeout", may_have_run=True):
            self.plant.sleep(60_000, timeout=2)
        self.assertEqual(self.plant_at(URL, "admin").secret(), 42)

    def test_a_call_that_cannot_be_sent_costs_no_other(self) -> None:
        with self.fails("InvalidParams", may_have_run=False, saying="'value'"):
            self.plant.write_setpoint(2**63)
        with self.fails("InvalidParams", may_have_run=False):
            self.plant.echo("\ud800")
        for key in ("", "a\nb", "x" * 70_000):
            with self.fails("InvalidParams", may_have_run=False):
                self.plant.dispense(idempotency_key=key)
        with self.fails("InvalidParams", may_have_run=False, saying="peer name"):
            PlantClient(self.connection, "a/#").dispense()
        with self.fails("TransportError", may_have_run=False, saying="limit of 1000000"):
            self.plant.dispense("x" * 1_000_000)
        with self.fails("TransportError", may_have_run=False):
            self.plant.dispense(timeout=0)
        with self.assertRaisesRegex(TypeError, "idempotencyKey"):
            self.plant.dispense(idempotencyKey="k")  # type: ignore[call-arg]
        self.assertEqual(self.plant.dispense(timeout=float("inf")), 1)

    def test_the_request_states_the_time_that_is_left(self) -> None:
        request = ClassClient(self.connection).untyped(0, timeout=100)
        self.assertTrue(70_000 < int(request["mr-ttl"]) <= 100_000, request)
        self.assertTrue(70 < request["expiry"] <= 100, request)

    def test_a_key_runs_a_command_once(self) -> None:
        self.assertEqual([self.plant.dispense(idempotency_key=key) for key in "aab"], [1, 1, 2])

    def test_a_fence_holds_for_a_call_and_for_a_client(self) -> None:
        self.plant.set_owner("day")
        self.assertEqual(self.plant.dispense(fence="day"), 1)
        with self.fails("OwnershipChanged", may_have_run=False):
            PlantClient(self.connection, fence="night").dispense()

    def test_the_contracts_version_is_compared(self) -> None:
        read: Method[int, None] = Method("readSetpoint", [], shapes.signed(64))
        self.assertEqual(Stub(self.connection, "plantServer", "plant", "1.9", {}).call(read, [], {}), 0)
        with self.fails("IncompatibleVersion", may_have_run=False):
            Stub(self.connection, "plantServer", "plant", "2.0", {}).call(read, [], {})

    def test_tickets(self) -> None:
        ticket = assert_type(self.plant.export(3), Ticket[Report, int])
        self.assertEqual((list(ticket), ticket.result()), ([1, 2, 3], {"rows": 3}))
        with self.fails("Exception", may_have_run=True, saying="at least one step"):
            self.plant.export(0).result()
        with self.fails("OwnershipChanged", may_have_run=False):
            self.plant.export(1, fence="nobody")
        with self.fails("Timeout", may_have_run=True, saying="ticket"):
            self.plant.export(1, 60_000, ticket_timeout=0.1).result()

    def test_closing_ends_what_is_in_flight(self) -> None:
        ticket = self.plant.export(1, 60_000)
        self.connection.close()
        with self.fails("UnknownOutcome", may_have_run=True):
            ticket.result()
        with self.fails("TransportError", may_have_run=False):
            self.plant.dispense()

    def test_answers_that_no_sound_server_gives(self) -> None:
        with self.fails("Jammed", may_have_run=True, saying="stuck"):
            self.order("an unknown code")
        with self.fails("Busy", may_have_run=False):
            self.order("an unreadable refusal")
        with self.fails("Busy", may_have_run=True):
            self.order("a refusal after a receipt")
        for order in ("trailing bytes", "lengths that lie", "endless nesting"):
            with self.fails("Exception", may_have_run=True, saying="could not be read"):
                self.order(order)
        with self.fails("Exception", may_have_run=True, saying="expected a float"):
            self.rig.add(1, 2)
        self.assertEqual(self.order("a repeated property"), "second")
        self.assertEqual(self.order("a ticket before its receipt"), "done")

    def test_only_the_called_peer_can_answer(self) -> None:
        self.assertEqual(self.plant.sleep(701), 701)

    def test_tls_and_websocket(self) -> None:
        tls = ssl.create_default_context(cafile=KEYS / "broker.pem")
        for scheme, context in (("MQTTS", tls), ("WS", None), ("WSS", tls)):
            plant = self.plant_at(os.environ[f"RIG_{scheme}"], scheme, tls=context)
            self.assertEqual(plant.echo("x" * 20_000), "x" * 20_000)
        with self.assertRaisesRegex(SetupError, "certificate"):
            Connection(os.environ["RIG_MQTTS"], name="wary")

    def test_a_failure_to_connect_names_the_cause_and_not_the_password(self) -> None:
        self.order("cut")
        absent = os.environ["RIG_PROXY"].replace("//", "//me:hunter2@")
        for url, cause in ((absent, "cannot connect"), ("http://me:hunter2@127.0.0.1", "must be mqtt://")):
            with self.assertRaisesRegex(SetupError, cause) as caught:
                Connection(url, name="hmi")
            self.assertNotIn("hunter2", str(caught.exception))
