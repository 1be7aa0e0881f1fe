"""Names of columns, and the features (columns or groups) that get an importance."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from .containers import is_arrow

Key = str | int
FeatureGroups = Mapping[Any, Sequence[Key]]
Groups = Sequence[Sequence[int]]  # disjoint lists of positions of features

_NAMED_MEMBERS = 4  # a longer name crowds a table or a plot


def list_names(names: Iterable[Any], limit: int = 8) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def column_labels(X: Any) -> list[Hashable]:
    """Return a frame's labels as they are. An array has none."""
    return list(X.column_names if is_arrow(X) else getattr(X, "columns", []))


def column_names(X: Any, n_columns: int) -> list[str]:
    """Return a frame's column names if any is a string, and else x0, x1, ..."""
    labels = column_labels(X)
    if not any(isinstance(label, str) for label in labels):
        return [f"x{j}" for j in range(n_columns)]
    names = [str(label) for label in labels]
    _check_unique(names, "X has repeated column names")
    return names


def check_positions(X: Any, feature_groups: Any, condition_on: Any = None) -> None:
    """Refuse a number that is one column's position and another's label."""
    keys = list(condition_on) if isinstance(condition_on, Mapping) else []
    for mapping in (feature_groups, condition_on):
        for listed in mapping.values() if isinstance(mapping, Mapping) else []:
            keys += list(listed) if isinstance(listed, Collection) else []
    numbers = {key for key in keys if isinstance(key, Integral)}
    for position, label in enumerate(column_labels(X) if numbers else []):
        if isinstance(label, Integral) and label != position and label in numbers:
            raise ValueError(
                f"The feature {label} is ambiguous: numbers are positions, but X has a "
                "column with that label elsewhere. Use X.rename(columns=str), and give "
                "features by name."
            )


def _check_unique(names: Iterable[str], problem: str) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"{problem}: {list_names(repeated)}. Make each one unique.")


def is_position(key: Any) -> bool:
    return isinstance(key, Integral) and not isinstance(key, bool) and int(key) >= 0


def find_columns(keys: Any, names: Sequence[str], argument: str) -> list[int]:
    """Return the positions of the columns that `keys` gives by name or position."""
    if isinstance(keys, str) or not isinstance(keys, Collection):
        remedy = (
            "Wrap it in list()" if isinstance(keys, Iterator) else f"Write [{keys!r}]"
        )
        raise TypeError(f"{argument} needs a list of features, got {keys!r}. {remedy}.")
    positions = []
    for key in keys:
        if isinstance(key, str) and key in names:
            positions.append(names.index(key))
        elif is_position(key) and key < len(names):
            positions.append(int(key))
        else:
            raise ValueError(
                f"{argument} names the unknown feature {key!r}. Use a position from "
                f"0 to {len(names) - 1}, or one of {list_names(names)}. (RFE, and "
                "Pipeline steps without set_output, drop the names of columns.)"
            )
    return sorted(set(positions))


@dataclass(frozen=True)
class Features:
    """A partition of the input columns into named features, in input order."""

    column_names: list[str]
    names: list[str]
    columns: list[list[int]]

    def __len__(self) -> int:
        return len(self.names)

    def find(self, keys: Any, argument: str) -> list[int]:
        """Return the features that `keys` gives by name or by one of their columns."""
        if isinstance(keys, Collection) and not isinstance(keys, str):
            first = dict(zip(self.names, (at[0] for at in self.columns), strict=True))
            keys = [first.get(k, k) if isinstance(k, str) else k for k in keys]
        columns = find_columns(keys, self.column_names, argument)
        return np.unique(self.of_column[columns]).tolist()

    def quote(self, positions: Iterable[int]) -> str:
        """List the features at these positions for a message."""
        return list_names(self.names[j] for j in positions)

    def subset(self, kept: np.ndarray) -> "Features":
        """Return the features at the ascending positions `kept`, as a whole table."""
        keep = np.isin(self.of_column, kept)
        position = np.cumsum(keep) - 1
        return Features(
            [self.column_names[j] for j in np.flatnonzero(keep)],
            [self.names[j] for j in kept],
            [position[self.columns[j]].tolist() for j in kept],
        )

    @property
    def groups(self) -> dict[str, list[str]]:
        """The `feature_groups` that gives these features."""
        return {
            name: [self.column_names[j] for j in members]
            for name, members in zip(self.names, self.columns, strict=True)
            if len(members) > 1 or name != self.column_names[members[0]]
        }

    @cached_property
    def of_column(self) -> np.ndarray:
        """The feature that each input column belongs to."""
        owner = np.empty(len(self.column_names), dtype=np.int32)
        owner[[column for columns in self.columns for column in columns]] = np.repeat(
            np.arange(len(self)), [len(columns) for columns in self.columns]
        )
        return owner


def is_auto(feature_groups: object) -> bool:
    return isinstance(feature_groups, str) and feature_groups == "auto"


def read_groups(feature_groups: FeatureGroups | str | None) -> FeatureGroups:
    """Return the groups that are known without the data, so none for "auto"."""
    if feature_groups is None or is_auto(feature_groups):
        return {}
    if not isinstance(feature_groups, Mapping):
        raise TypeError(
            "feature_groups must be a dict of the form {name: [features]} or 'auto', "
            f"got {type(feature_groups).__name__}."
        )
    return feature_groups


def group_columns(
    names: list[str], feature_groups: FeatureGroups | str | None
) -> Features:
    """Make a feature of each group, at its first column, and of each other column."""
    entries = [
        (find_columns(keys, names, f"feature_groups[{name!r}]"), str(name))
        for name, keys in read_groups(feature_groups).items()
    ]
    if empty := [name for columns, name in entries if not columns]:
        raise ValueError(
            f"feature_groups has empty groups: {list_names(empty)}. Remove them."
        )
    grouped = Counter(column for columns, _ in entries for column in columns)
    if shared := [names[column] for column, count in grouped.items() if count > 1]:
        raise ValueError(
            f"feature_groups puts {list_names(shared)} in more than one group. "
            "Give each column to one group at most."
        )
    entries += [([j], name) for j, name in enumerate(names) if j not in grouped]
    entries.sort()
    feature_names = [name for _, name in entries]
    _check_unique(feature_names, "feature_groups reuses the names of other features")
    return Features(names, feature_names, [columns for columns, _ in entries])


def joint_name(names: Sequence[str]) -> str:
    if len(names) > _NAMED_MEMBERS:
        names = [*names[:2], f"{len(names) - 2} more"]
    return " & ".join(names)


def join(features: Features, groups: Groups) -> Features:
    """Make one feature of each group of features, and keep the others as they are."""
    grouped = {j for group in groups for j in group}
    others = (j for j in range(len(features)) if j not in grouped)
    entries = [(features.columns[j], features.names[j]) for j in others]
    taken = set(features.names)
    for group in groups:
        name = joint_name([features.names[j] for j in sorted(group)])
        while len(group) > 1 and name in taken:
            name += "'"
        taken.add(name)
        entries.append((sorted(c for j in group for c in features.columns[j]), name))
    columns, names = zip(*sorted(entries), strict=True)
    return Features(features.column_names, list(names), list(columns))
