"""The GROUP BY query that reduces rows to cells, and the query that merges identical units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy import func

from tallybayes.data.limits import MAX_TRIALS
from tallybayes.data.sources.sql.dialects import NUMERIC_TYPES, ColumnType, Expression
from tallybayes.data.sources.sql.pushdown import MergeKey, SqlColumn

type Query = sa.Select[*tuple[Any, ...]]

ROW_COUNT_ALIAS, UNIT_COUNT_ALIAS = "row_count", "unit_count"
MAXIMUM_ALIAS_PREFIX, SUM_ALIAS_PREFIX = "max_", "sum_"
_MAX_MISSING_LABEL_LENGTH = 7


@dataclass(frozen=True, kw_only=True)
class Aggregation:
    """A grouping of the rows of `table` that satisfy `predicates`, by all `columns`."""

    table: sa.FromClause
    columns: Sequence[SqlColumn]
    predicates: Sequence[Expression]
    merge_keys: Mapping[str, Sequence[MergeKey]]
    """By alias. Values whose keys are equal are grouped, and yield their maximum."""
    summed_aliases: Sequence[str] = ()
    """The count columns to sum as float64, instead of grouping by them."""
    validity_tests: Sequence[Expression] = ()
    """If a row passes none, the maximum of its cell's last summed column is `MAX_TRIALS`."""
    measured_aliases: Sequence[str] = ()
    """The merged columns whose numbers also yield their sum and their maximum."""
    screened_aliases: Sequence[str] = ()
    """The columns that are not grouped, and yield NULL if a value may be blank or text."""
    first_time_alias: str | None = None
    """A time column of which only each cell's minimum is needed."""

    def build_query(self, *, with_maximum: bool = True) -> Query:
        """Return the query for the cells, with `ROW_COUNT_ALIAS`.

        Unless `with_maximum`, the maximum of valid counts is 0. The keys are computed in a
        subquery, because PostgreSQL does not recognize an expression with bound parameters as
        equal to its copy in GROUP BY.
        """
        keys: dict[str, Expression] = {}
        outputs: dict[str, Expression] = {ROW_COUNT_ALIAS: func.count()}
        for column in self.columns:
            alias, value = column.alias, column.expression
            if alias in self.summed_aliases:
                outputs[alias] = column.dialect.sum_numbers(value, column.type)
            elif alias in self.screened_aliases:
                outputs[alias] = sa.case((column.count_plain_values() == func.count(), 0))
            elif alias == self.first_time_alias:
                keys[f"{alias}_0"] = sa.case((value.is_(None), 1), else_=0)
                outputs[alias] = func.min(value)
            elif alias in self.merge_keys:
                keys |= {f"{alias}_{i}": key for i, key in enumerate(self._list_keys(column))}
                outputs[alias] = func.max(value)
            else:
                outputs[alias] = keys[alias] = value
            outputs |= self._build_statistics(column, with_maximum)
        inputs = {column.alias: column.expression for column in self.columns} | keys
        rows = sa.select(*_label_all(inputs)).select_from(self.table).where(*self.predicates)
        query = sa.select(*_label_all(outputs)).select_from(rows.subquery())
        return query.group_by(*map(sa.column, keys))

    def _build_statistics(self, column: SqlColumn, with_maximum: bool) -> dict[str, Expression]:
        """Return the additional aggregates of `column`, by alias."""
        alias, value = column.alias, column.expression
        number = column.dialect.convert_valid_number(value, column.type)
        if alias in self.summed_aliases[-1:]:
            cases = ((test, number if with_maximum else 0) for test in self.validity_tests)
            return {MAXIMUM_ALIAS_PREFIX + alias: func.max(sa.case(*cases, else_=MAX_TRIALS))}
        if alias not in self.measured_aliases:
            return {}
        return {
            MAXIMUM_ALIAS_PREFIX + alias: func.max(
                value if column.type in NUMERIC_TYPES else number
            ),
            SUM_ALIAS_PREFIX + alias: column.dialect.sum_numbers(value, column.type),
        }

    def build_unit_query(self, unit: SqlColumn) -> Query:
        """Return the cells of one unit for each set of units whose cells are identical.

        `UNIT_COUNT_ALIAS` is the size of the set. Units are compared by a 64-bit signature, so two
        of a million distinct units collide with probability 3e-8.
        """
        cells = self.build_query(with_maximum=False).cte("tallybayes_cells")
        values: list[Expression] = [sa.column(ROW_COUNT_ALIAS)]
        values += [sa.column(MAXIMUM_ALIAS_PREFIX + alias) for alias in self.summed_aliases[-1:]]
        for column in self.columns:
            values += self._list_keys(column) if column.alias != unit.alias else []
        signature = unit.dialect.build_signature(values).label("signature")
        units = sa.select(unit.expression, signature).select_from(cells).group_by(unit.expression)
        # A label that may denote a missing value is not a unit, and so is never merged.
        may_be_missing: Expression = unit.expression.is_(None)
        if unit.type is ColumnType.TEXT:
            is_short = func.length(unit.expression) <= _MAX_MISSING_LABEL_LENGTH
            may_be_missing |= is_short & ~unit.dialect.match_pattern(unit.expression, "[0-9]")
        own_key = sa.case((may_be_missing, func.coalesce(unit.convert_to_text(), "")))
        keyed_units = sa.select(units.subquery(), own_key.label("own_key")).subquery()
        representatives = (
            sa.select(func.min(unit.expression).label("unit"), func.count().label(UNIT_COUNT_ALIAS))
            .select_from(keyed_units)
            .group_by(sa.column("signature"), sa.column("own_key"), unit.expression.is_(None))
            .subquery()
        )
        cell_unit, unit_count = cells.c[unit.alias], representatives.c[UNIT_COUNT_ALIAS]
        return (
            sa.select(cells, func.coalesce(unit_count, 1).label(UNIT_COUNT_ALIAS))
            .select_from(cells.outerjoin(representatives, cell_unit == representatives.c.unit))
            .where(unit_count.is_not(None) | cell_unit.is_(None))
        )

    def _list_keys(self, column: SqlColumn) -> list[Expression]:
        """Return the expressions that are equal for the values of `column` in one cell."""
        if not (keys := self.merge_keys.get(column.alias)):
            return [column.expression]
        expressions = [key.expression for key in keys]
        if tests := [key.expression.is_(None) for key in keys if key.is_partial]:
            expressions.append(sa.case((sa.or_(*tests), column.expression)))
        return expressions


def _label_all(expressions: Mapping[str, Expression]) -> list[Expression]:
    return [expression.label(alias) for alias, expression in expressions.items()]
