import re
import sys

import click

from agent.cli.output import FINE, warn
from agent.core import keys
from agent.core.errors import InputError, quote
from agent.core.model.names import is_object_name, is_pool_name, to_label_value
from agent.fleet.userdata.formats import ANY_STACK, FORMATS
from agent.fleet.userdata.recipe import KUBELETS, Remover, Wishes, recipe_for

_LIMITS = {"ec2": 16 * 2**10, "azure": 2**16 - 1, "gce": 256 * 2**10}
_IMAGE = re.compile(r"[A-Za-z0-9\[][-A-Za-z0-9._:/@\[\]]*")
_PASSWORD_IN_URL = re.compile(r"://[^/@\s]*:[^/@\s]*@")


class _Text(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """What every format can carry as data."""

    name = "text"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        option = param.opts[0] if param else "a value"
        if not value.strip():
            raise InputError(f"{option}: is empty")
        if odd := next((each for each in value if not each.isprintable()), None):
            what = (
                "a byte that is not UTF-8"
                if "\ud800" <= odd <= "\udfff"
                else f"the character U+{ord(odd):04X}"
            )
            raise InputError(
                f"{option}: holds {what}, which cannot be encoded; use one line of printable text"
            )
        return value


@click.command("userdata")
@click.option("--format", "format_", type=click.Choice(list(FORMATS)), required=True)
@click.option(
    "--stack", type=_Text(), metavar="NAME", help="The node's stack. CloudFormation fills in its own."
)
@click.option(
    "--pool", type=_Text(), metavar="NAME", help="The pool to ask for. Default: the best that admits it."
)
@click.option(
    "--node-name",
    type=_Text(),
    metavar="NAME",
    help="Its Node. Default: the name in the kubelet's certificate, else the host name.",
)
@click.option(
    "--package", type=_Text(), metavar="SOURCE", help="For pip: a URL, a path on the node, or a requirement."
)
@click.option(
    "--wheels", type=_Text(), metavar="DIR|URL", help="Install from these wheels alone, with no index."
)
@click.option("--index-url", type=_Text(), metavar="URL", help="The index that pip uses. Default: pip's own.")
@click.option("--image", type=_Text(), metavar="IMAGE", help="Run this image with podman or docker instead.")
@click.option("--daemonset", is_flag=True, help="Install nothing: the agent comes from the DaemonSet.")
@click.option("--kubelet", type=click.Choice(list(KUBELETS)), default="kubeadm", help="Default: kubeadm.")
@click.option(
    "--startup-taint",
    "remover",
    type=click.Choice([each.value for each in Remover]),
    help="Register with the startup taint, which this will remove. A kubelet's credential cannot.",
)
@click.option("--gzip", "compress", is_flag=True, help="Compress it.")
@click.option(
    "--provider", type=click.Choice(list(_LIMITS)), default="ec2", help="Whose size limit. Default: ec2."
)
@click.option(
    "--max-bytes", type=click.IntRange(min=1), metavar="N", help="The size limit of another provider."
)
def command(
    format_: str,
    stack: str | None,
    pool: str | None,
    package: str | None,
    wheels: str | None,
    index_url: str | None,
    image: str | None,
    daemonset: bool,
    kubelet: str,
    remover: str | None,
    compress: bool,
    provider: str,
    max_bytes: int | None,
    node_name: str | None = None,
) -> int:
    """Write a new node's first-boot configuration. It holds no cluster credential."""
    if pool is not None and pool != keys.NO_POOL and not is_pool_name(pool):
        raise InputError(f"--pool: {quote(pool)} is not a pool's name")
    if node_name is not None and not is_object_name(node_name):
        raise InputError(f"--node-name: {quote(node_name)} is not a valid Node name")
    if compress and format_ == "cloud-init" and sys.stdout.isatty():
        raise InputError("--gzip: the output is binary; send it to a file")
    if format_ == "cloudformation" and provider != "ec2":
        raise InputError("--provider: CloudFormation starts only EC2 instances")
    if daemonset or remover == Remover.DAEMON_SET:
        if package or wheels or index_url or image:
            warn(["the DaemonSet is the agent, so no service is installed and its source is not used"])
        if node_name:
            warn(["--node-name is not used: the DaemonSet's pod is told the name of its Node"])
        pip_arguments: tuple[str, ...] = ()
        image = None
    else:
        pip_arguments = _pip_arguments(package, wheels, index_url)
        _require_one_source(format_, pip_arguments, image)
    wishes = Wishes(
        _stack(format_, stack),
        pool,
        pip_arguments,
        image,
        KUBELETS[kubelet],
        Remover(remover) if remover else None,
        node_name,
    )
    data = FORMATS[format_](recipe_for(wishes), compress)
    limit, whose = (max_bytes, "--max-bytes") if max_bytes else (_LIMITS[provider], provider)
    if data.size > limit:
        advice = "" if compress else "; try --gzip"
        raise InputError(f"the user data takes {data.size:,} bytes, and {whose} allows {limit:,}{advice}")
    sys.stdout.buffer.write(data.output)
    return FINE


def _stack(format_: str, stack: str | None) -> str:
    if format_ == "cloudformation":
        if stack:
            warn(["--stack is not used: CloudFormation fills in its own stack's name"])
        return ANY_STACK
    if stack is None:
        raise InputError(f"--stack: is missing, and {format_} has no way to find the name")
    if (label := to_label_value(stack)) != stack:
        warn([f"{quote(stack)} is not a label value, so the label will be {keys.STACK}={label}"])
    return stack


def _pip_arguments(package: str | None, wheels: str | None, index_url: str | None) -> tuple[str, ...]:
    if wheels and index_url:
        raise InputError("give --wheels or --index-url, not both")
    if not (package or wheels or index_url):
        return ()
    if package and package.lstrip().startswith("-"):
        raise InputError(f"--package: {quote(package)} is an option of pip's, not a package")
    is_path = package and re.fullmatch(r"[.~].*|[^:@]*(?:/.*|\.whl|\.tar\.gz)", package)
    for option, place in (("--package", package if is_path else None), ("--wheels", wheels)):
        if place and not re.match(r"/|[a-z+]+://", place):
            raise InputError(f"{option}: {quote(place)} is read on the node; give a URL or an absolute path")
    if index_url and not re.match(r"(?:https?|file)://", index_url):
        raise InputError(f"--index-url: {quote(index_url)} is not a URL")
    if any(_PASSWORD_IN_URL.search(each or "") for each in (package, wheels, index_url)):
        warn(["a URL holds a password, and every process on the node can read user data"])
    source = (
        ("--no-index", f"--find-links={wheels}")
        if wheels
        else (f"--index-url={index_url}",)
        if index_url
        else ()
    )
    return *source, package or "nodemuster"


def _require_one_source(format_: str, pip_arguments: tuple[str, ...], image: str | None) -> None:
    if format_ == "ignition" and (pip_arguments or not image):
        raise InputError("Ignition systems have no Python, so give --image or --daemonset, and no package")
    if not (pip_arguments or image):
        raise InputError("the agent's source is missing; give --package, --wheels, --image or --daemonset")
    if pip_arguments and image:
        raise InputError("give a package or --image, not both")
    if image and not _IMAGE.fullmatch(image):
        raise InputError(f"--image: {quote(image)} is not an image's name")
