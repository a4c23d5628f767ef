"""`linbench backends`: what is usable here, and how to install what is not."""

from linbench.backends import registry


def command() -> None:
    """List the backends and peers, with their versions and devices."""
    from linbench.bench.entrants.peers import PEERS, PeerEntrant
    from linbench.bench.sessions.provenance import versions
    from linbench.cli.render.columns import aligned

    rows = [["backend", "usable", "version", "devices"]]
    remedies = []
    for found in map(registry.describe, registry.names()):
        usable = "yes" if found.usable else "no"
        rows.append([found.name, usable, found.version or "-", ", ".join(found.devices) or "-"])
        if found.remedy:
            remedies.append([f"{found.name}:", found.remedy])
    others, installed = [["peer", "usable", "package"]], versions([])
    for name, peer in PEERS.items():
        reason = PeerEntrant(name).missing()
        others.append(
            [
                name,
                "no" if reason else "yes",
                reason or f"{peer.package} {installed.get(peer.package, '')}",
            ]
        )
    print("\n\n".join("\n".join(aligned(table)) for table in (rows, remedies, others) if table))
