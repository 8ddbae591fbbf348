import click

from agent.cli import options, render
from agent.cli.output import emit, reason_lines
from agent.core.results.reasons import Code, Reason
from agent.host.description import describe_host
from agent.host.facts import read_facts
from agent.host.labels import report_for
from agent.host.network.address_choice import AddressFacts, choose_addresses
from agent.host.network.netlink import read_network


@click.command("facts")
@options.host_root
@options.config
@options.output
def command(host_root: str | None, config: str | None, output: str) -> None:
    """Show what this machine is, its addresses, and the labels that the agent would set."""
    settings = options.settings(config, host_root=host_root)
    facts = read_facts(settings)
    try:
        addresses = choose_addresses(read_network(), settings.addresses)
    except OSError as error:
        addresses = AddressFacts(warnings=(Reason(Code.PROBE_FAILED, f"the network probe failed: {error}"),))
    host = describe_host(facts, addresses, report_for(facts, settings.labels))
    if output != "table":
        emit(host, output)
        return
    render.host(host)
    reason_lines((*facts.warnings, *addresses.warnings), 0, "warning: ")
