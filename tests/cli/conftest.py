import pytest


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("distributed")
    # Somebody else's cluster: one that linbench starts lets in no second client.
    where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, **where
    ) as cluster:
        yield cluster.scheduler_address
