"""The choice of a stack and its topics from those present. It never guesses between vehicles."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from insulator_detector.autopilots.stacks import GENERIC, OWN_NAMESPACES, STACKS, Role, Source

_NAMED_ROLES: tuple[Role, ...] = ("fix", "attitude", "gimbal", "range", "odometry")
# What a stack adds to its vehicle's namespace.
_STACK_FOLDER = r"/(?:mavros|ap(?:/v\d+)?|wrapper)$"


@dataclass(frozen=True)
class Wiring:
    """What the user has said. Each field is the setting of that name."""

    autopilot: str = "auto"
    autopilot_namespace: str = ""
    fix_topic: str = ""
    attitude_topic: str = ""
    gimbal_topic: str = ""
    range_topic: str = ""
    odometry_topic: str = ""
    railway_line: str = ""

    def named(self) -> dict[Role, str]:
        topics = {role: getattr(self, f"{role}_topic") for role in _NAMED_ROLES}
        return {role: topic for role, topic in topics.items() if topic}


@dataclass(frozen=True)
class Choice:
    topic: str
    source: Source
    guessed: bool = False
    """Found by its type alone, so nothing says where its yaw counts from."""


@dataclass
class Plan:
    stack: str = "none"
    namespace: str | None = None
    choices: dict[Role, Choice] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    """Why there is no position, although nothing is wired wrongly."""


def plan_topics(wiring: Wiring, types: Mapping[str, str], near: str = "") -> Plan:
    """`types` gives each topic's type. Among vehicles, the one that has the topic `near` wins."""
    plan = Plan()
    if wiring.autopilot == "none":
        return plan
    within = "/" + wiring.autopilot_namespace.strip("/")
    inside = {
        topic: type_name
        for topic, type_name in sorted(types.items())
        if _absolute(topic).startswith(within.rstrip("/") + "/")
    }
    _choose_stack(plan, wiring, inside, near)
    # A stack's own guesses would be its internals, but a rangefinder is an addition to any.
    guesses = [source for source in GENERIC if plan.stack == "generic" or source.role == "range"]
    # Reading odometry makes a railway inspection, and a drone's may appear before its GPS does.
    unasked = [s for s in guesses if s.role == "odometry" and not wiring.railway_line]
    _guess(plan, wiring, [source for source in guesses if source not in unasked], inside, near)
    for role, name in wiring.named().items():
        _take_named(plan, role, name, types)
    unread = [topic for source in unasked for topic in _fitting(source, inside)]
    if unread and not plan.problems and plan.choices.keys().isdisjoint({"fix", "odometry"}):
        plan.hints.append(
            f"no fix, and {unread[0]} places findings only on a railway; "
            "start the GPS driver, or set railway_line"
        )
    if plan.stack == "generic" and wiring.autopilot == "auto" and not plan.choices:
        plan.stack = "none"
    return plan


def _absolute(topic: str) -> str:
    # ROS 1 bags hold names without the slash too.
    return "/" + topic.lstrip("/")


def _namespace(source: Source, topic: str, type_name: str) -> str | None:
    if type_name != source.type_name:
        return None
    match = re.fullmatch(f"(.*?)/{source.name}", _absolute(topic))
    return match[1] if match else None


def _nearest(names: Iterable[str], near: str) -> list[str]:
    """Those that share the most leading namespaces with `near`."""
    shared = {name: len(posixpath.commonpath([_absolute(name), _absolute(near)])) for name in names}
    most = max(shared.values())
    return sorted(name for name, count in shared.items() if count == most)


def _choose_stack(plan: Plan, wiring: Wiring, types: Mapping[str, str], near: str) -> None:
    present: dict[str, str] = {}
    for stack, sources in STACKS.items():
        asked = stack == wiring.autopilot
        for source in sources if asked or wiring.autopilot == "auto" else ():
            for topic, type_name in types.items():
                space = _namespace(source, topic, type_name)
                if space is not None and (
                    source.telltale
                    or re.fullmatch(OWN_NAMESPACES.get(stack, ""), space or "/")
                    or (asked and source.role == "fix")
                ):
                    present.setdefault(space, stack)
    if not present:
        plan.stack = "generic" if wiring.autopilot == "auto" else wiring.autopilot
        if plan.stack != "generic":
            plan.problems.append(
                f"no {plan.stack} topics are present; start it, check ROS_DOMAIN_ID and "
                "autopilot_namespace, or set autopilot to auto"
            )
        return
    nearest = _nearest(present, near)
    # One autopilot often speaks through two stacks at once, which is no second vehicle.
    plan.stack = min((present[space] for space in nearest), key=list(STACKS).index)
    spaces = [space for space in nearest if present[space] == plan.stack]
    if len(spaces) > 1 or len({re.sub(_STACK_FOLDER, "", space) for space in nearest}) > 1:
        plan.problems.append(
            f"autopilots run in {' and '.join(space or '/' for space in nearest)}; "
            "set autopilot_namespace to this vehicle's"
        )
        return
    plan.namespace = spaces[0]
    for source in STACKS[plan.stack]:
        for topic, type_name in types.items():
            if _namespace(source, topic, type_name) == plan.namespace:
                plan.choices.setdefault(source.role, Choice(topic, source))


def _fitting(source: Source, types: Mapping[str, str]) -> list[str]:
    return [
        topic
        for topic, type_name in types.items()
        if type_name == source.type_name and re.fullmatch(source.name, topic)
    ]


def _guess(
    plan: Plan, wiring: Wiring, sources: Iterable[Source], types: Mapping[str, str], near: str
) -> None:
    settled = set(wiring.named())
    for source in sources:
        fitting = _fitting(source, types)
        if source.role in settled or not fitting:
            continue
        settled.add(source.role)
        topics = _nearest(fitting, near)
        if len(topics) == 1:
            plan.choices[source.role] = Choice(topics[0], source, wiring.autopilot != "generic")
        elif source.role != "utc":
            plan.problems.append(
                f"{' and '.join(topics)} could each be the {source.role}; "
                f"set {source.role}_topic to one"
            )


def _take_named(plan: Plan, role: Role, name: str, types: Mapping[str, str]) -> None:
    plan.choices.pop(role, None)
    topic = next((topic for topic in types if _absolute(topic) == _absolute(name)), None)
    if topic is None:
        plan.problems.append(f"{role}_topic {name} is not present; start its driver, or correct it")
        return
    vendors = [source for sources in STACKS.values() for source in sources]
    # The stack's own topic keeps the stack's habits, such as its altitude datum.
    own = [s for s in STACKS.get(plan.stack, ()) if _namespace(s, topic, types[topic]) is not None]
    sources = [source for source in (*own, *GENERIC, *vendors) if source.role == role]
    for source in sources:
        if source.type_name == types[topic]:
            plan.choices[role] = Choice(topic, source)
            return
    plan.problems.append(
        f"{role}_topic {name} carries {types[topic]}; name a topic of "
        + " or ".join(dict.fromkeys(source.type_name for source in sources))
    )
