import os
from pathlib import Path

import pytest

from stanprog.cli.main import main


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests share one fit cache that starts empty, and never touch the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STANPROG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of simulated cohorts and of the peers' results on them."""
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def real():
    """The folder of the real public cohorts, which are not part of the project."""
    if not os.environ.get("STANPROG_COHORTS"):
        pytest.skip("STANPROG_COHORTS does not name the folder of real cohorts")
    return Path(os.environ["STANPROG_COHORTS"])


@pytest.fixture
def one_thread():
    """For tests that call an analysis's parts. As in a whole run, idle BLAS threads do not spin."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: (exit status, standard output, standard error)."""

    def run(*words):
        capsys.readouterr()
        return main([str(word) for word in words]), *capsys.readouterr()

    return run
