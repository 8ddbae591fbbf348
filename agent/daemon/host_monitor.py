"""Keeps the host's facts and network current, with every blocking read off the event loop."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence

import msgspec

from agent.core import keys
from agent.core.membership.patch import HostReport
from agent.core.model.addresses import Addresses
from agent.core.results.reasons import Code, Reason
from agent.daemon.host_answers import HostAnswers
from agent.host.facts import Facts, read_facts
from agent.host.labels import report_for
from agent.host.network import netlink
from agent.host.network.address_choice import AddressFacts, choose_addresses
from agent.host.probing import Prober
from agent.inputs.settings import Settings
from agent.kube.backoff import jittered

# A DHCP renewal or a new pod is a burst of events. Reading after it sees one change, not its steps.
SETTLE_SECONDS = 0.25
RETRY_SECONDS = 30.0


class HostMonitor:
    facts: Facts
    report: HostReport

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._prober = Prober()
        self._network: netlink.Network | None = None
        self._network_problem: Reason | None = None
        self._absent_before: set[str] = set()
        self._chosen: Addresses | None = None
        self.addresses = AddressFacts()
        self.answers = HostAnswers()
        self.due = 0.0

    async def probe(self, settings: Settings) -> None:
        self.facts = await asyncio.to_thread(read_facts, settings, self._prober, name_cpus=False)
        await self._read_network()
        report = report_for(self.facts, settings.labels)
        # A device can vanish for a moment, at boot or while it loads firmware. Two probes in a row must
        # agree.
        absent = {key for key, value in report.labels.items() if value is None and key in keys.FACT_LABELS}
        unconfirmed, self._absent_before = absent - self._absent_before, absent
        self.report = msgspec.structs.replace(
            report, labels={k: v for k, v in report.labels.items() if k not in unconfirmed}
        )
        unsettled = unconfirmed or self.facts.failed_probes or self._network_problem
        self.due = time.monotonic() + jittered(
            min(RETRY_SECONDS, settings.resync_seconds) if unsettled else settings.resync_seconds
        )

    def choose(
        self, settings: Settings, internal_ips: Sequence[str] = (), reported: Addresses | None = None
    ) -> Addresses | None:
        """None where the network cannot be read. What the Node already says counts as the previous choice."""
        if self._network is None:
            self.addresses = AddressFacts(warnings=(self._network_problem,) if self._network_problem else ())
            return None
        self.addresses = choose_addresses(
            self._network, settings.addresses, internal_ips, reported or self._chosen
        )
        self._chosen = self.addresses.chosen
        return self._chosen

    async def watch_network(self) -> None:
        try:
            events = netlink.subscribe()
        except OSError:
            # The probe reports the cause, and goes on polling.
            return
        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        def note_events() -> None:
            if netlink.drain(events):
                changed.set()

        with contextlib.closing(events):
            loop.add_reader(events.fileno(), note_events)
            try:
                while True:
                    await changed.wait()
                    await asyncio.sleep(SETTLE_SECONDS)
                    changed.clear()
                    before = self._network
                    await self._read_network()
                    if self._network is None:
                        self.due = min(self.due, time.monotonic() + 1)
                    if self._network != before:
                        self._on_change()
            finally:
                loop.remove_reader(events.fileno())

    async def _read_network(self) -> None:
        try:
            self._network, self._network_problem = await asyncio.to_thread(netlink.read_network), None
        except OSError as error:
            self._network, self._network_problem = (
                None,
                Reason(Code.PROBE_FAILED, f"the network probe failed: {error}"),
            )
