import asyncio
import ssl

import pytest

from agent.core.errors import InputError
from agent.web import credentials as module
from agent.web.credentials import Credentials
from agent.web.server import respond
from agent.web.tls import serve
from tests.lab.agents import http_get
from tests.lab.pki import Authority
from tests.lab.waiting import wait_for


def issue_into(folder):
    """Returns a client context that trusts only this certificate."""
    authority = Authority()
    for name, pem in zip(("crt", "key"), authority.issue("server", hosts=["127.0.0.1"]), strict=True):
        (folder / name).write_bytes(pem)
    client = ssl.create_default_context(cadata=authority.pem.decode())
    client.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return client


async def test_a_replaced_token_and_certificate_are_used_and_a_bad_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "REREAD_SECONDS", 0.01)
    token, problems = tmp_path / "token", []
    token.write_text("old\n")
    issue_into(tmp_path)
    credentials = Credentials(str(token), (str(tmp_path / "crt"), str(tmp_path / "key")))
    following = asyncio.create_task(credentials.follow(problems.append))

    def answer(url, client):
        try:
            return http_get(url, tls=client).text
        except ssl.SSLCertVerificationError:
            return None

    async with serve("127.0.0.1:0", lambda _: respond(200, credentials.token()), credentials.tls) as url:
        client = issue_into(tmp_path)
        token.write_text("new\n")
        await asyncio.to_thread(wait_for, lambda: answer(url, client) == "new")
        problems.clear()
        token.write_text("")
        await asyncio.to_thread(wait_for, lambda: problems)
        assert await asyncio.to_thread(answer, url, client) == "new"
    following.cancel()


def test_a_key_that_is_none_is_refused(tmp_path):
    issue_into(tmp_path)
    with pytest.raises(InputError, match="not a PEM certificate and its key"):
        Credentials(None, (str(tmp_path / "crt"), str(tmp_path / "crt")))
