"""All that is timed or checked, behind one interface: backends, clusters, peers and contenders."""
