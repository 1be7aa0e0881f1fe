"""A call that a release accepted means the same in every later one."""

import json

import pytest

from .test_pickles import MAKE, RELEASES

NOW = MAKE["signatures"]()
RELEASED = [
    pytest.param(name, parameters, id=f"{folder.name}-{name}")
    for folder in RELEASES
    for name, parameters in json.loads((folder / "signatures.json").read_text()).items()
]


def positional(parameters):
    return [name for name, kind, _ in parameters if kind == "POSITIONAL_OR_KEYWORD"]


@pytest.mark.parametrize(("name", "released"), RELEASED)
def test_a_released_name_takes_the_same_arguments(name, released):
    now = NOW[name]
    assert (now is None) == (released is None)
    # Results are returned: no manual shows how to make one.
    if released is not None and not name.endswith("Result"):
        assert [parameter for parameter in released if parameter not in now] == []
        assert positional(now)[: len(positional(released))] == positional(released)
        added = [new for new in now if new not in released and new[1] != "VAR_KEYWORD"]
        assert [name for name, _, default in added if default is None] == []
