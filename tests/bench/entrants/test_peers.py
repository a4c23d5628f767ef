import pytest

from linbench.bench.entrants import peers
from linbench.bench.entrants.peers import PEERS, PeerEntrant
from linbench.bench.oracle import reference
from linbench.bench.run import workloads
from linbench.bench.run.datasets import Synthetic

DATA = Synthetic(2000, 4, 0.5, 1.5, 0)
# skglm compiles for long, and scikit-learn-intelex changes the process that imports it.
IN_PROCESS = [name for name in PEERS if name not in ("skglm", "sklearnex")]
CASES = [
    (name, l1, l2)
    for name in IN_PROCESS
    for l1, l2 in [(0, 0), (0, 0.3), (0.2, 0), (0.2, 0.3)]
    if PeerEntrant(name, l1=l1, l2=l2).obstacle() == PeerEntrant(name).missing()
]


@pytest.mark.parametrize(("name", "l1", "l2"), CASES)
def test_a_peer_solves_our_problem(name, l1, l2):
    if reason := PeerEntrant(name).missing():
        pytest.skip(reason)
    X, y = DATA.part(0, DATA.rows, "float64")
    answer = reference.solve(X, y, l1, l2)
    target = workloads.to_convergence(answer, PEERS[name].solver, "float64").target
    assert target.error(PeerEntrant(name, l1=l1, l2=l2).fit(X, y, {}).theta) <= target.tolerance


def test_a_missing_peer_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(peers, "find_spec", lambda name: None)
    assert PeerEntrant("sklearnex").obstacle().endswith("pip install scikit-learn-intelex")
