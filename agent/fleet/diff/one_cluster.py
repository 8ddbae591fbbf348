"""In a repository of several clusters, one's DaemonSet would hide that another loses its own."""

from collections import Counter

from agent.core.errors import UnknownError
from agent.core.kinds.daemon_set import DAEMON_SET_KIND
from agent.inputs.manifests import Inventory
from agent.inputs.saved import is_saved
from agent.inputs.unrendered import FOLLOWED

_ADVICE = (
    "as for several clusters; name one cluster's folder, such as clusters/prod, in both checkouts, "
    "or --exclude the others"
)


def require_one_cluster(files: Inventory, earlier: Inventory | None) -> None:
    """`earlier` is the whole set from before the change."""
    if rival := next((each for each in files.rivals if each.type in FOLLOWED), None):
        raise UnknownError(f"{rival} has several forms, {_ADVICE}")
    if not (earlier and earlier.deployed.objects):
        return
    before = Counter(each.identity for each in earlier.manifests if not is_saved(each))
    after = Counter(each.identity for each in files.manifests)
    for each in files.manifests:
        if each.type in (DAEMON_SET_KIND.type, *FOLLOWED) and after[each.identity] < before[each.identity]:
            raise UnknownError(f"the change removes one of the copies of {each}, {_ADVICE}")
