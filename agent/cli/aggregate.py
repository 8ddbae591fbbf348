import asyncio
import os
from collections.abc import Sequence
from functools import lru_cache

import click

from agent import __version__
from agent.cli import options
from agent.cli.cluster import source_for
from agent.cli.signals import until_stopped
from agent.daemon import logs
from agent.fleet.health.status_writer import StatusWriter
from agent.fleet.ips.directory import Directory
from agent.inputs.settings import split_listen
from agent.kube.api import Api
from agent.kube.kubeconfig import Source, load_profile
from agent.web.aggregate_routes import AggregateRoutes
from agent.web.credentials import Credentials
from agent.web.server import is_loopback
from agent.web.tls import serve

DEFAULT_LISTEN = "127.0.0.1:10296"


@click.command("aggregate")
@click.option("--listen", metavar="HOST:PORT", default=DEFAULT_LISTEN, help=f"Default: {DEFAULT_LISTEN}.")
@click.option(
    "--token-file",
    metavar="FILE",
    type=options.PATH,
    envvar="NODEMUSTER_TOKEN_FILE",
    help="The bearer token that clients must send.",
)
@click.option("--allow-anonymous", is_flag=True, help="Serve off loopback without a token.")
@click.option(
    "--tls-cert-file", metavar="FILE", type=options.PATH, help="Serve HTTPS with this certificate chain."
)
@click.option("--tls-key-file", metavar="FILE", type=options.PATH, help="The certificate's key.")
@click.option("--write-status", is_flag=True, help="Keep each Pool's counts and its Ready condition.")
@options.cluster
@options.config
def command(
    listen: str,
    token_file: str | None,
    allow_anonymous: bool,
    tls_cert_file: str | None,
    tls_key_file: str | None,
    config: str | None,
    write_status: bool = False,
    **flags: object,
) -> None:
    """Serve the address lists, Prometheus service discovery and the fleet's metrics over HTTP."""
    if not (is_loopback(split_listen(listen, "--listen")[0]) or token_file or allow_anonymous):
        raise click.UsageError(
            f"{listen} is not loopback: give --token-file, or --allow-anonymous to serve anyone."
        )
    if token_file and allow_anonymous:
        raise click.UsageError("Give --token-file or --allow-anonymous, not both.")
    if bool(tls_cert_file) != bool(tls_key_file):
        raise click.UsageError("--tls-cert-file and --tls-key-file go together.")
    settings = options.settings(config, **flags)
    source = source_for(settings)
    load_profile(source, os.environ)
    credentials = Credentials(
        token_file or None, (tls_cert_file, tls_key_file) if tls_cert_file and tls_key_file else None
    )
    logs.configure(settings.log_format, settings.log_level)
    serving = _serve(listen, source, credentials, needs_token=bool(token_file), write_status=write_status)
    asyncio.run(until_stopped(serving))
    logs.log.info("stopped")


async def _serve(
    listen: str, source: Source, credentials: Credentials, *, needs_token: bool, write_status: bool
) -> None:
    async with Api(source) as api:
        directory = Directory(api)
        routes = AggregateRoutes(directory, credentials.token if needs_token else None, _warn_of_each)
        async with serve(listen, routes.handle, credentials.tls) as url, asyncio.TaskGroup() as tasks:
            logs.log.info("listening", url=url, version=__version__)
            tasks.create_task(directory.run())
            tasks.create_task(credentials.follow(_warn_once))
            if write_status:
                tasks.create_task(StatusWriter(api, directory, _warn_once).run())


def _warn_of_each(messages: Sequence[str]) -> None:
    for message in messages:
        _warn_once(message)


@lru_cache(maxsize=4096)
def _warn_once(message: str) -> None:
    logs.log.warning(message)
