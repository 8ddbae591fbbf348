"""An object, and how it was found."""

import msgspec

from agent.inputs.rendering.checkout import Checkout
from agent.inputs.unpacking import Manifest

# The cluster that the first controller runs in, by Argo CD's name for it.
OWN = "in-cluster"


class Entry(msgspec.Struct, frozen=True):
    manifest: Manifest
    # The number of the input that it came from, and that input's repository.
    turn: int
    checkout: Checkout
    is_built: bool = False
    # How many Kustomizations and releases led to it.
    depth: int = 0
    # Whether one of them follows a folder. Any other object may be a sample that nothing deploys.
    is_followed: bool = False
    # Where the last of them deploys it, and whether that one is suspended.
    cluster: str = ""
    is_suspended: bool = False
