"""The charset of another tool's text lines, from the ids beside their texts."""

from ...transforms.format.charset import Charset


class Spelling:
    """What FSNS records show of their charset. A character keeps the first id that it is seen with."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._null_id: int | None = None
        self.length = 0  # Of the longest list of ids.

    def add(self, text: str, ids: list[int], padded_ids: list[int]) -> None:
        """Take one record."""
        if len(text) == len(ids):
            for character, id in zip(text, ids, strict=True):
                self._ids.setdefault(character, id)
        if len(padded_ids) > len(ids):
            self._null_id = padded_ids[-1]
        self.length = max(self.length, len(padded_ids), len(ids))

    def charset(self) -> Charset | None:
        """Return the charset, or None if no record has spelt its text."""
        if not self._ids:
            return None
        entries = tuple(sorted((id, character) for character, id in self._ids.items()))
        return Charset(entries, max(self._ids.values()) + 1 if self._null_id is None else self._null_id)
