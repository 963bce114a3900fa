import pytest

pytest.register_assert_rewrite("support", "kube.api_contract", "kube.nri_contract")

from support.api_model import ApiModel  # noqa: E402
from support.daemon import Daemon  # noqa: E402
from support.extender import Extender  # noqa: E402
from support.jobs import Jobs  # noqa: E402
from support.program import Berth  # noqa: E402
from support.shim import Shim  # noqa: E402
from support.skips import pytest_configure, pytest_make_collect_report, pytest_runtest_makereport  # noqa: E402, F401
from support.spool import nothing_stays  # noqa: E402, F401
from support.tally import pytest_terminal_summary  # noqa: E402, F401


@pytest.fixture
def berth(tmp_path):
    return Berth(tmp_path)


@pytest.fixture
def jobs(berth):
    with Jobs(berth) as jobs:
        yield jobs


@pytest.fixture
def idle_daemon(berth):
    """For a test that configures and starts berthd itself."""
    with Daemon(berth) as daemon:
        yield daemon


@pytest.fixture
def daemon(idle_daemon):
    return idle_daemon.start()


@pytest.fixture(params=["direct", "berthd"])
def either_way(request):
    """Runs a test without berthd and with it. Its value is the daemon, if there is one."""
    return request.getfixturevalue("daemon") if request.param == "berthd" else None


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    return Shim(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def api_model():
    with ApiModel() as model:
        yield model


@pytest.fixture
def idle_extender(berth, api_model):
    """For a test that starts `berth-kube scheduler` itself. The cluster has one host, named a."""
    with Extender(berth, api_model) as extender:
        extender.add_host("a")
        yield extender


@pytest.fixture
def extender(idle_extender):
    return idle_extender.start()
