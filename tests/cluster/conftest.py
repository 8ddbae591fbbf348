import pytest

from tests.lab.control_plane import ControlPlane
from tests.lab.waiting import wait_for


@pytest.fixture
def full_plane(control_plane_installed, tmp_path):
    """With the scheduler, and with the controllers behind ServiceAccounts and quotas."""
    with ControlPlane(tmp_path / "plane", controllers="daemonset,serviceaccount,resourcequota") as started:
        started.start_scheduler()
        started.cluster.install_crd()
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        wait_for(lambda: started.cluster.raw("GET", account)[0] == 200, "the default account")
        yield started
