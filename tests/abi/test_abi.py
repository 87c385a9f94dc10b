"""Programs and extensions that were built against the pinned interface go on working."""

from pathlib import Path

import pytest
from interface import describe

PINNED = dict(
    line.split(": ") for line in Path(__file__).with_name("pinned.txt").read_text().splitlines()
)

# The library makes these one at a time and hands them out by pointer. A struct that states its own
# size may grow too. Any other is made by callers, or lies in arrays.
HANDED_OUT = {
    *("lyre_port", "lyre_model_info", "lyre_property", "lyre_entry", "lyre_session_info"),
    *("lyre_step_info", "lyre_observation", "lyre_component", "lyre_gpu", "lyre_finding"),
    *("lyre_verdict", "lyre_comm_info", "lyre_comm_verdict", "lyre_rank_report", "lyre_launch"),
    *("lyre_kernel", "lyre_node", "lyre_attributes", "lyre_collective"),
}


def may_grow(record):
    return record in HANDED_OUT or f"field {record}.size" in PINNED


def is_growth(thing, value):
    """Whether a fact that the pin lacks, or has otherwise, harms no older program."""
    kind, name = thing.split()
    record = name.partition(".")[0]
    if kind == "size" and thing in PINNED:
        return may_grow(record) and int(value) > int(PINNED[thing])
    if kind == "field" and thing not in PINNED and f"size {record}" in PINNED:
        if record == "lyre_attributes":  # a union, whose members all start at 0
            return True
        # Not in the padding at the end either, where an older program leaves any bytes.
        return may_grow(record) and int(value.split()[0]) >= int(PINNED[f"size {record}"])
    return thing not in PINNED


def breaks(facts):
    changed = {thing: value for thing, value in facts.items() if value != PINNED.get(thing)}
    harmful = [thing for thing, value in changed.items() if not is_growth(thing, value)]
    return [
        f"{thing}: was {PINNED.get(thing, 'absent')}, is {facts.get(thing, 'absent')}"
        for thing in [*harmful, *(PINNED.keys() - facts.keys())]
    ]


def test_the_interface_has_only_grown():
    found = breaks(describe())
    assert not found, "\n".join([*found, "see 'Compatibility' in docs/api.md"])


END = int(PINNED["size lyre_session_options"])


@pytest.mark.parametrize(
    "change",
    [
        {"function lyre_version": "char * () in liblyre.so"},
        {"constant LYRE_F32": "2"},
        {"field lyre_tensor.rank": "4 int64_t"},
        {"size lyre_tensor": "200"},
        {"field lyre_tensor.strides": "200 int64_t *"},
        {"size lyre_session_options": str(END - 8)},
        {"field lyre_session_options.in_padding": f"{END - 1} _Bool"},
    ],
)
def test_a_break_is_caught(change):
    assert len(breaks(PINNED | change)) == 1


def test_a_removal_is_caught():
    assert len(breaks({k: v for k, v in PINNED.items() if k != "function lyre_version"})) == 1


def test_growth_passes():
    growth = {
        "function lyre_new": "void () in liblyre.so",
        "constant LYRE_ERROR_NEW": "99",
        "size lyre_session_options": str(END + 8),
        "field lyre_session_options.later": f"{END} _Bool",
        "size lyre_new": "4",
        "field lyre_new.first": "0 int",
    }
    assert not breaks(PINNED | growth)
