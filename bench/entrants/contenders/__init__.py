"""A user's own code as an entrant, in all the forms that docs/contenders.md describes."""

from linbench.bench.entrants.contenders.contender import Contender
from linbench.bench.entrants.contenders.parsing import parse_all, split_file

__all__ = ["Contender", "parse_all", "split_file"]
