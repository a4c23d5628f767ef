"""From the names that a user gives to entrants."""

from linbench.backends import registry
from linbench.bench.entrants.backend import BackendEntrant, ClusterEntrant
from linbench.bench.entrants.base import Entrant
from linbench.bench.entrants.peers import PEERS, PeerEntrant


def names() -> list[str]:
    """All that `--backends` takes."""
    return [*registry.names(), *PEERS]


def named(name: str, device: str = "cpu", l1: float = 0.0, l2: float = 0.0) -> Entrant:
    if name in PEERS:
        on_gpus = "cuda" in PEERS[name].traits.devices
        return PeerEntrant(name, device if on_gpus else "cpu", l1=l1, l2=l2)
    return (ClusterEntrant if registry.traits(name).clustered else BackendEntrant)(name, device)
