"""Weights that make every class count equally in a loss."""

from collections import Counter

from ..errors import UsageError
from .schema import Schema


def balanced_weights(
    counts_by_split: dict[str, dict[str, int]],
    split: str | list[str] | None,
    schema: Schema,
    num_classes: int | None,
    path: str,
) -> dict[int, float]:
    """Return, for each class id, the mean count of a class over its own count. `path` names the dataset in errors."""
    chosen = _chosen_splits(split, list(counts_by_split), path)
    counts = Counter[str]()
    for name in chosen:
        counts.update(counts_by_split[name])
    if not counts or not num_classes:
        raise UsageError(
            f"{path} has no classes to weigh in {', '.join(chosen)}. "
            "Name a split whose labels are class names, or ids from 0."
        )

    # Keras wants every id. The weight of a class that has no sample is never used.
    weights = dict.fromkeys(range(num_classes), 1.0)
    mean_count = counts.total() / len(counts)
    for name, count in counts.items():
        id = schema.class_ids[name] if schema.classes else int(name)
        weights[id] = mean_count / count
    return weights


def _chosen_splits(split: str | list[str] | None, splits: list[str], path: str) -> list[str]:
    if split is None:
        return ["train"] if "train" in splits else splits
    chosen = [split] if isinstance(split, str) else list(dict.fromkeys(split))
    for name in chosen:
        if name not in splits:
            raise UsageError(f"{path} has no split {name!r}. Its splits are: {', '.join(splits)}. Name one of them.")
    return chosen
