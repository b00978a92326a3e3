"""What a judgement amounts to, once the lines that it rests on have been measured."""

import math
from dataclasses import dataclass

from bearing_edge.patterns.lines import Family
from bearing_edge.patterns.search import Judgement
from bearing_edge.patterns.strips import PARTS

NAMED = 0.75  # the probability from which a part is named
_DAMAGED = 0.95  # from which a bearing is called damaged though no part can be named
_SHOWN = 0.9  # from which a faint pattern is reported
_WORTH_MEASURING = 0.3
# Sound bearings modulate their noise a little too, and a long recording makes any depth significant. Sharp strikes
# that hold an eighth of a band's power give each of five lines an amplitude of 1/4, and so an RMS of 0.4.
FAULT_DEPTH = 0.4
_DEPTH_POWER = 3.0  # the odds of a fault go with this power of the depth
_DEPTH_GAIN = 2.0  # and grow by at most this
_TIED = 0.003  # of its frequency: a family this near a multiple of the shaft's speed is likelier a knock
_TIED_ODDS = 0.05


@dataclass(frozen=True)
class Sighting:
    fault: str  # one of PARTS, or `bearing` if the part is in doubt
    likely_part: str
    confidence: float  # that the fault is there; if `faint`, that its pattern is
    faint: bool  # as a sound bearing's may be
    family: Family


@dataclass(frozen=True)
class Weighed:
    sightings: list[Sighting]  # the likeliest first
    chances: dict[str, float]  # that each part is damaged
    family: Family  # of the first sighting, or else of the likeliest part
    judgement: Judgement


def weigh(judgement: Judgement) -> Weighed:
    """The network's probabilities, corrected by how deep each family is and whether it is tied to the shaft."""
    shown = {part: max(judgement.fault[part], judgement.pattern[part]) for part in PARTS}
    candidates = [part for part in PARTS if shown[part] > _WORTH_MEASURING] or [max(PARTS, key=shown.__getitem__)]
    families = {part: judgement.family(part) for part in candidates}
    factors = {part: _odds_factor(family, judgement) for part, family in families.items()}
    chances = {part: _with_odds(judgement.fault[part], factors.get(part, 1.0)) for part in PARTS}
    candidates.sort(key=chances.__getitem__, reverse=True)
    likeliest = candidates[0]
    has_geometry = judgement.hypothesis.variant is not None

    # Without a geometry, only the family that was found can speak for the bearing.
    damaged = judgement.damaged if has_geometry else min(judgement.damaged, sum(judgement.fault.values()))
    damaged = _with_odds(damaged, factors[likeliest])
    clearest = max(candidates, key=judgement.pattern.__getitem__)
    pattern = judgement.pattern[clearest] if has_geometry else min(sum(judgement.pattern.values()), 1.0)
    if has_geometry and chances[likeliest] >= NAMED:
        named = [part for part in candidates if chances[part] >= NAMED]
        sightings = [Sighting(part, part, chances[part], False, families[part]) for part in named]
    elif damaged >= (_DAMAGED if has_geometry else _SHOWN):
        sightings = [Sighting("bearing", likeliest, damaged, False, families[likeliest])]
    elif pattern >= _SHOWN and not _is_tied(families[clearest], judgement):
        sightings = [Sighting(clearest if has_geometry else "bearing", clearest, pattern, True, families[clearest])]
    else:
        sightings = []
    return Weighed(sightings, chances, sightings[0].family if sightings else families[likeliest], judgement)


def _odds_factor(family: Family, judgement: Judgement) -> float:
    factor = min(math.pow(family.depth / FAULT_DEPTH, _DEPTH_POWER), _DEPTH_GAIN)
    return factor * _TIED_ODDS if _is_tied(family, judgement) else factor


def _is_tied(family: Family, judgement: Judgement) -> bool:
    order = family.frequency / judgement.shaft
    return abs(order - round(order)) < _TIED * order and judgement.sure_of_speed > 0.5


def _with_odds(probability: float, factor: float) -> float:
    probability = min(probability, 0.9999)
    return probability * factor / (probability * factor + 1 - probability)
