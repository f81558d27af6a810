"""From the entries that a user writes to configured plugins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pcrobust.clouds import Clouds
from pcrobust.errors import InputError
from pcrobust.models.classifier import Classifier
from pcrobust.plugins.chain import Chain
from pcrobust.plugins.contracts import (
    Attack,
    AttackScheme,
    Dataset,
    Defense,
    Metric,
    Model,
    Network,
    Plugin,
    Scheme,
    TargetableAttack,
)
from pcrobust.plugins.recipe import Recipe
from pcrobust.plugins.registry import Registry
from pcrobust.suites.sweep import Swept
from pcrobust.support.files import printable
from pcrobust.support.hashing import digest
from pcrobust.threat import MOVE_BOUNDS, POINT_MODES, Threat

TRAINING_KEYS = ("scheme", "trained_on")
_UNLABELLED = ("name", "limit", "version", "class_names")
_LONGEST_SHOWN = 40  # characters of a label
MOST_LINKS = 16  # of a chain of defenses
DEFAULT_SCHEME, NO_DEFENSE = "standard", "none"
# For a spot check; after gradients were repaired or a spot check won; and where no gradient attack could run.
FALLBACK_QUERIES = 100, 1000, 5000


@dataclass(frozen=True)
class Choice[P: Plugin]:
    """A configured plugin, labelled as the user wrote it: `minimal(mode=add)`."""

    plugin: P
    label: str
    number: int | None = field(default=None, kw_only=True)  # among those that would share a short name

    @property
    def short(self) -> str:
        """For progress and messages."""
        name = self.label if len(self.label) <= _LONGEST_SHOWN else printable(self.plugin.short_name)
        return f"{name}#{self.number}" if self.number else name


class Fallbacks(NamedTuple):
    """The gradient-free search at each of `FALLBACK_QUERIES`."""

    spot_check: Attack
    follow_up: Attack
    sole: Attack


@dataclass(frozen=True)
class AttackChoice(Choice[Attack]):
    threat: Threat
    fallbacks: Fallbacks | None = None
    swept: Swept = field(default_factory=dict)  # the keys of the threat that a sweep has set

    @cached_property
    def identity(self) -> str:
        """Taken once, so that editing a file during a run cannot mislabel its later work."""
        fallback = self.fallbacks and self.fallbacks.sole.identity
        return digest(self.plugin.identity, fallback, self.threat.model_dump())


@dataclass(frozen=True)
class ModelChoice(Choice[Model]):
    scheme: Scheme
    training_attack: AttackChoice | None = None  # that of an `AttackScheme`
    trained_on: Dataset | None = None  # default: each dataset that it is judged on

    @property
    def params(self) -> dict[str, Any]:
        """The plugin's, and how it is trained if the entry says so."""
        told = isinstance(self.plugin, Network) and self.plugin.training
        parts = {"scheme": self.scheme, "trained_on": self.trained_on} if told else {}
        return self.plugin.params | {
            key: {"name": part.name, **part.params} for key, part in parts.items() if part
        }


class _Unattacked(Attack):
    name = "none"

    def run(self, model: Classifier, clouds: Clouds, *unused: Any, **named: Any) -> Clouds:
        return clouds


# What an experiment without attacks has in their place. The runner never starts it.
NO_ATTACK = AttackChoice(_Unattacked(), "none", Threat())


def told_apart[C: Choice[Any]](choices: Sequence[C]) -> list[C]:
    """With numbers for those whose short names are equal."""
    names = [choice.short for choice in choices]
    return [
        replace(choice, number=names[: place + 1].count(name)) if names.count(name) > 1 else choice
        for place, (choice, name) in enumerate(zip(choices, names, strict=True))
    ]


def choose[P: Plugin](kind: type[P], entry: Any, registry: Registry, folder: Path | None = None) -> Choice[P]:
    plugin = registry.configure(kind, _without(entry, {"label"}), folder)
    return Choice(plugin, _label(plugin, entry))


def choose_defense(entry: Any, registry: Registry, folder: Path | None = None) -> Choice[Defense]:
    """A list is a chain."""
    if not isinstance(entry, list | tuple):
        return choose(Defense, entry, registry, folder)
    if not 0 < len(entry) <= MOST_LINKS:
        raise InputError(f"a chain has 1 to {MOST_LINKS} defenses, not {len(entry)}")
    links = [choose(Defense, link, registry, folder) for link in entry]
    if len(links) == 1:
        return links[0]
    return Choice(Chain(links=tuple(link.plugin for link in links)), "+".join(link.label for link in links))


def choose_model(entry: Any, registry: Registry, folder: Path | None = None) -> ModelChoice:
    """A model entry holds the model's parameters, and may name a `scheme` and what it is `trained_on`."""
    own = {key: entry[key] for key in TRAINING_KEYS if key in entry} if isinstance(entry, Mapping) else {}
    model = registry.configure(Model, _without(entry, {"label", *own}), folder)
    if own:
        if not isinstance(model, Network):
            raise InputError(f"model {model.name} has no {' or '.join(own)}: it is not a pcrobust.Network")
        model = model.model_copy(update={"training": model.training or Recipe()})
    scheme = registry.configure(Scheme, own.get("scheme", DEFAULT_SCHEME), folder)
    attack = (
        choose_attack(scheme.attack, Threat(), registry, folder) if isinstance(scheme, AttackScheme) else None
    )
    source = registry.configure(Dataset, own["trained_on"], folder) if "trained_on" in own else None
    return ModelChoice(model, _label(model, entry), scheme, attack, source)


def choose_attack(entry: Any, shared: Threat, registry: Registry, folder: Path | None = None) -> AttackChoice:
    """An attack entry holds the attack's parameters and, over those of `shared`, its own threat."""
    own = (
        {key: entry[key] for key in Threat.model_fields if key in entry} if isinstance(entry, Mapping) else {}
    )
    attack = registry.configure(Attack, _without(entry, {"label", "version", *own}), folder)
    if isinstance(entry, Mapping) and entry.get("version", attack.version) != attack.version:
        raise InputError(
            f"attack {attack.name} is at version {attack.version}, not {entry['version']!r:.20}; "
            "change or remove `version`, and make any baseline again"
        )
    threat = Threat.parse(
        {"mode": attack.default_threat.mode} | shared.model_dump(exclude_unset=True) | own,
        f"attack {attack.name}",
    )
    if threat.unbounded:
        threat = threat.model_copy(
            update=attack.default_threat.model_dump(include={"points", "radius", "angle"})
        )
    if threat.mode not in attack.modes:
        raise InputError(f"attack {attack.name} has no {threat.mode} mode; it has {', '.join(attack.modes)}")
    if stray := threat.stray_limits():
        raise InputError(f"attack {attack.name} is in {threat.mode} mode, which has no {' or '.join(stray)}")
    if not threat.radius and threat.bound in MOVE_BOUNDS:
        raise InputError(f"attack {attack.name} has the bound {threat.bound}, but no radius")
    if threat.bound in MOVE_BOUNDS and threat.mode != "move":
        raise InputError(f"attack {attack.name} is in {threat.mode} mode, which has no {threat.bound} bound")
    if threat.bound not in attack.bounds:
        able = [name for name, kind in registry.classes(Attack).items() if threat.bound in kind.bounds]
        raise InputError(f"attack {attack.name} has no {threat.bound} bound; these do: {', '.join(able)}")
    target = attack.target if isinstance(attack, TargetableAttack) else None
    searches = [search for queries in FALLBACK_QUERIES if (search := registry.fallback(queries, target))]
    can_search = searches and threat.mode in POINT_MODES and threat.bound in searches[0].bounds
    may_need_them = can_search and attack.needs_gradients
    return AttackChoice(
        attack, _label(attack, entry), threat, Fallbacks(*searches) if may_need_them else None
    )


def swept_attack(entry: Any, shared: Threat, swept: Swept, registry: Registry, folder: Path) -> AttackChoice:
    """The attack at one step of a sweep, whose values replace those of `shared`."""
    attack = choose_attack(entry, shared.model_copy(update=swept), registry, folder)
    if fixed := [key for key in swept if isinstance(entry, Mapping) and key in entry]:
        raise InputError(f"attack {attack.short} sets its own {fixed[0]}, which the sweep varies; remove one")
    if "bound" in swept and not attack.threat.radius:
        raise InputError(f"attack {attack.short} has no radius, so a sweep over bound would change nothing")
    return replace(attack, swept=swept)


def choose_metrics(entries: Sequence[Any], registry: Registry, folder: Path | None = None) -> list[Metric]:
    """Those that are always taken, then the listed ones."""
    listed = [registry.configure(Metric, entry, folder) for entry in entries]
    names = [metric.name for metric in listed]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"metric {name} is listed {names.count(name)} times")
    always = (kind() for name, kind in registry.classes(Metric).items() if kind.always and name not in names)
    return [*always, *listed]


def _without(entry: Any, keys: set[str]) -> Any:
    return (
        {key: value for key, value in entry.items() if key not in keys}
        if isinstance(entry, Mapping)
        else entry
    )


def _label(plugin: Plugin, entry: Any) -> str:
    written = entry if isinstance(entry, Mapping) else {}
    if "label" in written:
        if type(written["label"]) not in (str, int, float) or not str(written["label"]).strip():
            raise InputError(f"the label of {plugin.name} must be text, not {written['label']!r:.60}")
        return printable(str(written["label"]))
    if isinstance(entry, Plugin):
        written = plugin.model_dump(mode="json", exclude_unset=True)
    settings = ", ".join(f"{key}={written[key]}" for key in sorted(written) if key not in _UNLABELLED)
    return printable(f"{plugin.name}({settings})") if settings else plugin.name
