"""Loops and branches, in either language."""

from collections.abc import Sequence

from .recipe import SWITCH, Incidental, Step, kind, require
from .script import Script

_COUNTERS = "ij"


@kind(
    bodies=1,
    trips=Incidental((2, 1, 3, 5)),
    empty=SWITCH,
    form=("range", "constant", "while", "triangular"),
    warp_specialize=SWITCH,
    flatten=SWITCH,
    unroll=SWITCH,
    pipeline=SWITCH,
    one_accumulator=SWITCH,
)
def loop(
    script: Script, body: Sequence[Step], trips: int, empty: bool, form: str, **hints: bool
) -> None:
    require(len(script.loops) < len(_COUNTERS))
    counter = _COUNTERS[len(script.loops)]
    if form == "triangular":
        require(script.loops)
        bound, trips = script.loops[-1]
    else:
        bound = str(trips) if form == "constant" else script.number("trips", 0 if empty else trips)
    spellings = {
        "warp_specialize": "warp_specialize=True",
        "flatten": "flatten=True",
        "unroll": "loop_unroll_factor=2",
        "pipeline": f"num_stages={script.settings.stages}",
        "one_accumulator": "disallow_acc_multi_buffer=True",
    }
    given = [spellings[hint] for hint, is_on in hints.items() if is_on and script.module == "tl"]
    plain = heading = f"for {counter} in range({bound}):"
    if form == "while":
        counter = script.fresh(counter)
        script.both(f"{counter} = 0")
        plain = heading = f"while {counter} < {bound}:"
    elif given:
        heading = f"for {counter} in tl.range({', '.join([bound, *given])}):"
    with script.block(heading, plain):
        script.loops.append((counter, trips))
        script.steps(body)
        script.loops.pop()
        if form == "while":
            script.both(f"{counter} += 1")


@kind(bodies=2, on=("flag", "parity", "first"), taken=Incidental((True, False)))
def branch(
    script: Script, then: Sequence[Step], otherwise: Sequence[Step], on: str, taken: bool
) -> None:
    if on == "flag" or not script.loops:
        condition = f"{script.number('flag', int(taken))} != 0"
    else:
        counter = script.loops[-1][0]
        condition = f"{counter}{' % 2' * (on == 'parity')} {'==' if taken else '!='} 0"
    with script.block(f"if {condition}:", f"if {condition}:"):
        script.steps(then)
    if otherwise:
        with script.block("else:", "else:"):
            script.steps(otherwise)
