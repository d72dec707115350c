"""The four answers of the gate."""

from enum import StrEnum


class Verdict(StrEnum):
    SHIP = "ship"
    BLOCK = "block"
    INCONCLUSIVE = "inconclusive"
    INVALID = "invalid"

    @property
    def exit_code(self) -> int:
        return {"ship": 0, "invalid": 3, "block": 4, "inconclusive": 5}[self]
