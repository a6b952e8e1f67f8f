import pytest

from service import postgres
from service.rig import Site


@pytest.fixture(scope="session")
def postgres_programs():
    if postgres.programs() is None:
        pytest.skip("needs PostgreSQL's initdb and pg_ctl, as in Debian's package postgresql")


@pytest.fixture(scope="session")
def shared_postgres(postgres_programs):
    server = postgres.Postgres()
    yield server
    server.close()


@pytest.fixture
def own_postgres(postgres_programs):
    """A server that the test may stop."""
    server = postgres.Postgres()
    yield server
    server.close()


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def new_database(request):
    """A function that gives the --db of an empty database."""
    if request.param == "sqlite":
        return lambda: None
    return request.getfixturevalue("shared_postgres").new_database


def checked(site):
    with site:
        yield site
        assert site.faults() == []


@pytest.fixture
def site(new_database, tmp_path):
    """An empty site, on each kind of database."""
    yield from checked(Site(tmp_path, new_database()))


@pytest.fixture
def quick(site):
    """A site whose leader's lease runs out soon after a crash."""
    site.heartbeat = 2
    return site


@pytest.fixture
def sqlite_site(tmp_path):
    yield from checked(Site(tmp_path))


@pytest.fixture
def postgres_site(shared_postgres, tmp_path):
    yield from checked(Site(tmp_path, shared_postgres.new_database()))


@pytest.fixture(scope="module")
def running(new_database, tmp_path_factory):
    """A server, and workers `a` and `b` with 2 GPUs each, which the tests of one module share."""
    for site in checked(Site(tmp_path_factory.mktemp("site"), new_database())):
        site.server()
        workers = [
            site.worker(name, "--gpu", "H100:2", "--label", f"rack={name}", ready=None) for name in "ab"
        ]
        for worker in workers:
            worker.logged("joined")
        yield site
