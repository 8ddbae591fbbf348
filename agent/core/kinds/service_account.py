"""ServiceAccounts. A pod that names a missing one is refused."""

from agent.core.kinds.kind import Kind, parse_name

SERVICE_ACCOUNT_KIND = Kind(
    "", "ServiceAccount", "serviceaccounts", parse_name, namespaced=True, is_auxiliary=True
)
