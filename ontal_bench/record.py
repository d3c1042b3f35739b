"""The base of the typed models that are stored or printed as JSON."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ontal_bench.errors import UserError


class Record(BaseModel):
    """What is read is written back key for key: a default is never written, and an unknown key is kept."""

    # Building a model takes milliseconds, so a command builds only those that it uses.
    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False, defer_build=True)

    @classmethod
    def from_stored(cls, values: dict[str, Any], path: Path, advice: str) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            problem = f"it lacks {key}" if first["type"] == "missing" else f"{key}: {first['msg']}".lstrip(": ")
            raise UserError(f"{path} is damaged or is not a result: {problem}. {advice}") from error

    def to_json(self) -> dict[str, Any]:
        """Plain dicts, lists, strings and numbers."""
        return self.model_dump(exclude_unset=True)

    def updated(self, **changes: Any) -> Self:
        """A checked copy with some values changed."""
        return self.model_validate(self.to_json() | changes)
