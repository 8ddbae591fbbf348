"""Where the API server keeps each kind. Only the groups in use are asked, so a broken one harms no other."""

import contextlib
from urllib.parse import quote

import msgspec

from agent.core import keys
from agent.core.errors import did_you_mean
from agent.kube.api import Api
from agent.kube.errors import ApiError


class Served(msgspec.Struct, frozen=True):
    plural: str = msgspec.field(name="name")
    kind: str
    namespaced: bool


class _Resources(msgspec.Struct):
    resources: list[Served] | None = None


class _Version(msgspec.Struct, rename="camel"):
    group_version: str


class _Group(msgspec.Struct):
    versions: list[_Version] = []


class NotServedError(Exception):
    """The server answered, and does not have the kind in this version."""


def root_of(api_version: str) -> str:
    return f"{'/apis' if '/' in api_version else '/api'}/{api_version}"


def path_of(api_version: str, served: Served, namespace: str, name: str) -> str:
    within = f"/namespaces/{namespace}" if served.namespaced else ""
    return f"{root_of(api_version)}{within}/{served.plural}/{quote(name, safe='')}"


class Discovery:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[str, dict[str, Served] | ApiError] = {}

    async def find(self, api_version: str, kind: str) -> Served:
        """Raises ApiError where the group cannot be asked."""
        kinds = await self._kinds(api_version)
        if isinstance(kinds, ApiError):
            if kinds.status != 404:
                raise kinds
            problem = f"the server does not serve {api_version} (HTTP 404: {kinds.said})"
            kinds = {}
        elif kind in kinds:
            return kinds[kind]
        else:
            problem = f"the server has no {kind} in {api_version}"
        raise NotServedError(problem + (await self._advice(api_version, kind) or did_you_mean(kind, kinds)))

    async def _kinds(self, api_version: str) -> dict[str, Served] | ApiError:
        if api_version not in self._known:
            try:
                listed = await self._api.get(f"discover {api_version}", root_of(api_version), _Resources)
            except ApiError as error:
                self._known[api_version] = error
            else:
                whole = (each for each in listed.resources or () if "/" not in each.plural)
                self._known[api_version] = {each.kind: each for each in whole}
        return self._known[api_version]

    async def _advice(self, api_version: str, kind: str) -> str:
        group = api_version.rpartition("/")[0]
        if not group:
            return ""
        with contextlib.suppress(ApiError):
            for version in (await self._api.get(f"discover {group}", f"/apis/{group}", _Group)).versions:
                kinds = await self._kinds(version.group_version)
                if isinstance(kinds, dict) and kind in kinds:
                    return f"; it has {kind} in {version.group_version}"
            return (
                f"; no version of {group} has {kind}"
                if isinstance(self._known[api_version], ApiError)
                else ""
            )
        if group == keys.GROUP:
            return "; install the Pool CRD, or add it to these files"
        return "; install its CRD, or add it to these files" if "." in group else ""
