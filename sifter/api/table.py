"""A table of a result folder."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

import pyarrow as pa

from sifter.review.tables import arrow_batches, arrow_schema

if TYPE_CHECKING:
    import pandas

Row = TypeVar("Row", bound=Sequence[Any])


class Table(Sequence[Row]):
    """A sequence of named tuples, in which unknown values are None. They are kept by column, to save memory."""

    def __init__(self, name: str, kind: type[Row], rows: Iterable[Row]) -> None:
        schema = arrow_schema(kind)
        self._name, self._kind = name, kind
        self._table = pa.Table.from_batches(arrow_batches(schema, rows), schema)

    def __repr__(self) -> str:
        return f"<Table of {self._name}: {len(self):,} rows, {len(self.columns)} columns>"

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[Row]:
        return (self._kind(**row) for batch in self._table.to_batches() for row in batch.to_pylist())

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        if isinstance(index, str):
            raise TypeError(f"a table's index is a row's number: for a column, use .to_pandas()[{index!r}]")
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        return self._kind(**self._table.slice(range(len(self))[index], 1).to_pylist()[0])

    @property
    def columns(self) -> list[str]:
        return list(self._table.column_names)

    def to_pandas(self) -> "pandas.DataFrame":
        """It needs pandas. Unknown values become NaN."""
        return self._table.to_pandas()

    def to_arrow(self) -> pa.Table:
        return self._table
