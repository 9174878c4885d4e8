"""Tests that only some machines can run."""

from corestage_runtime.machine.topology import read_topology

TWO_CORES = len(read_topology().cores) >= 2


def only_if(applies):
    """Leaves a test uncollected. A skip would say that something could be installed for it."""

    def mark(test):
        test.__test__ = applies
        return test

    return mark
