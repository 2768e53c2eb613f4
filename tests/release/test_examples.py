"""The release's examples, where neither the layout nor the processor can change the result.

`flock` and `circles` sum floats in the order of a query, and `circles` also takes a sine, whose last bit depends on
the processor. A wolf claims sheep in the order of a query, so `wolf_sheep` runs without wolves. All nine are compared
with the release, unchanged and on one machine, by `python -m benchmarks.release`.
"""

import pytest

from tests.release.observe import digest_of, recorded

DIGESTS = recorded("digests")


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("example", DIGESTS)
def test_an_example_keeps_its_digest_after_25_ticks(example, workers):
    assert digest_of(example, DIGESTS[example]["params"], workers) == DIGESTS[example]["digest"]
