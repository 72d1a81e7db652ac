"""The parameters of a MuJoCo model, by name: `mass`, `mass/runner`, `damping/left_knee`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import mujoco
import numpy as np

from rllib_aprl.arrays import Floats, Ints
from rllib_aprl.errors import InputError
from rllib_aprl.games.parameters import Parameter, all_choices

# Gives a field of the model with a row per simulation, to write in.
Fields = Callable[[str], Floats]


@dataclass(frozen=True)
class _Kind:
    owner: str  # what each entry belongs to
    field: str
    column: int | None = None
    followers: tuple[str, ...] = ()  # fields that are scaled along with it
    positive: bool = False


_KINDS = {
    "mass": _Kind("body", "body_mass", followers=("body_inertia",), positive=True),
    "friction": _Kind("geom", "geom_friction", 0, positive=True),
    "damping": _Kind("dof", "dof_damping"),
    "frictionloss": _Kind("dof", "dof_frictionloss"),
    "armature": _Kind("dof", "dof_armature"),
    "stiffness": _Kind("joint", "jnt_stiffness"),
    "gear": _Kind("actuator", "actuator_gear", 0),
    "gain": _Kind("actuator", "actuator_gainprm", 0, followers=("actuator_biasprm",)),
    "torque_limit": _Kind("actuator", "actuator_forcerange", 1, ("actuator_forcerange",), True),
    "gravity": _Kind("world", "opt.gravity"),
}


class ModelParameters:
    def __init__(self, model: mujoco.MjModel) -> None:
        """`model` must keep its default values."""
        self._model = model
        self._found: dict[str, tuple[Parameter, _Kind, Ints]] = {}

    @property
    def kinds(self) -> list[str]:
        """Those of which this model has any."""
        return [name for name, kind in _KINDS.items() if self._entries(kind).size]

    def find(self, name: str) -> Parameter | None:
        """None if there is no such kind."""
        if name not in self._found:
            head, _, part = name.partition("/")
            if head not in self.kinds:
                return None
            kind = _KINDS[head]
            entries = self._part(head, part) if part else self._entries(kind)
            values = self._defaults(kind)[entries]
            # Gravity is a vector, so it can only be scaled.
            alike = kind.owner != "world" and (values == values[0]).all()
            parameter = Parameter(
                name,
                default=float(values[0]) if alike else None,
                entries=frozenset(f"{head} {entry}" for entry in entries),
                least=np.finfo(float).tiny if kind.positive else 0.0,
            )
            self._found[name] = parameter, kind, entries
        return self._found[name][0]

    def write(self, fields: Fields, rows: Ints, name: str, values: Floats) -> None:
        """One of `values` for each of `rows`. MuJoCo's derived constants must be set after it."""
        self.find(name)
        parameter, kind, entries = self._found[name]
        defaults, place = self._defaults(kind)[entries], np.ix_(rows, entries)
        new = values[:, None] * (defaults if parameter.default is None else np.ones_like(defaults))
        factors = np.divide(new, defaults, out=np.ones_like(new), where=defaults != 0)
        for follower in kind.followers:
            fields(follower)[place] = factors[..., None] * field_of(self._model, follower)[entries]
        target = fields(kind.field)
        (target if kind.column is None else target[..., kind.column])[place] = new

    def _defaults(self, kind: _Kind) -> Floats:
        values = field_of(self._model, kind.field)
        return values if kind.column is None else values[:, kind.column]

    def _entries(self, kind: _Kind) -> Ints:
        values = self._defaults(kind)
        counts = values != 0 if kind.positive or kind.owner == "world" else np.ones(len(values))
        if kind.field == "actuator_forcerange":
            counts = counts & self._model.actuator_forcelimited.astype(bool)
        return np.flatnonzero(counts)

    def _part(self, head: str, part: str) -> Ints:
        kind, by_name = _KINDS[head], dict[str, set[int]]()
        for entry in self._entries(kind).tolist():
            for name in filter(None, self._names(kind.owner, entry)):
                for alias in (name.partition("/")[0], name):  # a seat stands for all its parts
                    by_name.setdefault(alias.lower(), set()).add(entry)
        if not by_name:
            raise InputError(f"{head} has no parts. Write just '{head}'.")
        if part not in by_name:
            raise InputError(f"Nothing called '{part}' has a {head}. {all_choices(part, by_name)}")
        return np.array(sorted(by_name[part]))

    def _names(self, owner: str, entry: int) -> Iterator[str]:
        """Its own, and those of the joint and the body that it belongs to."""
        model = self._model
        if owner == "actuator":
            yield model.actuator(entry).name
            if model.actuator_trntype[entry] == mujoco.mjtTrn.mjTRN_JOINT:
                yield from self._names("joint", model.actuator_trnid[entry, 0])
        elif owner == "dof":
            yield from self._names("joint", model.dof_jntid[entry])
        elif owner == "joint":
            yield from (model.joint(entry).name, model.body(model.jnt_bodyid[entry]).name)
        elif owner == "geom":
            yield from (model.geom(entry).name, model.body(model.geom_bodyid[entry]).name)
        elif owner == "body":
            yield model.body(entry).name


def field_of(model: mujoco.MjModel, name: str) -> Floats:
    values: Floats = getattr(model.opt if "." in name else model, name.removeprefix("opt."))
    return values
