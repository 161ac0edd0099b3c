"""`SqlSource`, which builds the queries that every SQL engine runs."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import override

import polars as pl
import sqlalchemy as sa
from sqlalchemy import func

from tallybayes.data.limits import (
    MAX_CATEGORIES,
    MAX_GROUPS,
    MAX_TRIALS,
    check_category_count,
    check_group_count,
    check_trial_count,
)
from tallybayes.data.model.roles import ColumnRoles
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import escape_column_name
from tallybayes.data.parsing.conditions import expand_condition_lists, parse_conditions
from tallybayes.data.parsing.filters import ColumnFilter
from tallybayes.data.parsing.labels import convert_to_label_series, is_missing_label
from tallybayes.data.parsing.total_labels import TOTAL_KEYWORDS, LabelKind, classify_labels
from tallybayes.data.sources.base import (
    IS_SUMMED_COLUMN,
    MAXIMUM_PREFIX,
    ROW_COUNT_COLUMN,
    SUM_PREFIX,
    UNIT_COUNT_COLUMN,
    Source,
    add_row_numbers,
    check_unique_column_names,
)
from tallybayes.data.sources.sql.aggregation import (
    MAXIMUM_ALIAS_PREFIX,
    ROW_COUNT_ALIAS,
    SUM_ALIAS_PREFIX,
    UNIT_COUNT_ALIAS,
    Aggregation,
    Query,
)
from tallybayes.data.sources.sql.dialects import TEMPORAL_TYPES, ColumnType, Dialect, Expression
from tallybayes.data.sources.sql.pushdown import MergeKey, SqlColumn, list_validity_tests
from tallybayes.validation import expand_comma_lists

_FILTER_SAMPLE_ROW_COUNT = 10_000
_HEAD_ROW_COUNT = 1000
_LABEL_TYPES = (ColumnType.TEXT, ColumnType.DYNAMIC, ColumnType.PRINTABLE)
_LABEL_SAMPLE_ROW_COUNT, _MAX_LISTED_LABELS = 20_000, 200_000
_HASH_SAMPLE_SIZE = 1_000_000
_REPEATED_VALUE_COUNT = 100  # Enough that they are not all spellings of a missing value.


def make_column_alias(index: int) -> str:
    """Return the name that queries use for the column at the 0-based `index`."""
    return f"c{index}"


class SqlSource(Source):
    """An unordered table in a SQL engine. A subclass supplies the table, and runs the queries."""

    is_ordered = False

    def __init__(
        self,
        name: str,
        table: sa.FromClause,
        column_types: Sequence[tuple[str, ColumnType]],
        dialect: Dialect,
        read_options: ReadOptions,
    ) -> None:
        """Wrap `table`, whose columns are named by `make_column_alias`."""
        names = [escape_column_name(name) for name, _ in column_types]
        check_unique_column_names(names)
        super().__init__(name, names)
        self._table, self._read_options = table, read_options
        self._aliases = {name: make_column_alias(index) for index, name in enumerate(names)}
        self._columns = {
            name: SqlColumn(self._aliases[name], column_type, dialect, read_options.date_format)
            for name, (_, column_type) in zip(names, column_types, strict=True)
        }

    @abstractmethod
    def _run_query(self, query: Query) -> pl.DataFrame:
        """Return all rows of `query`, or raise `InputError`."""

    @abstractmethod
    def _stream_query(self, query: Query) -> Iterator[pl.DataFrame]:
        """Yield the rows of `query` in batches of bounded size, or raise `InputError`."""

    @override
    def read_head(self, row_count: int) -> pl.DataFrame:
        columns = (column.mask_unreadable_values() for column in self._columns.values())
        return self._fetch_rows(sa.select(*columns).select_from(self._table).limit(row_count))

    @override
    def select_scalar_columns(self, column_names: Sequence[str]) -> list[str]:
        return [name for name in column_names if self._columns[name].type is not ColumnType.NESTED]

    @override
    def iter_batches(
        self, column_names: Sequence[str], with_row_numbers: bool
    ) -> Iterator[pl.DataFrame]:
        row_number = 1
        for batch in map(
            self._restore_names, self._stream_query(self._select_columns(column_names))
        ):
            yield add_row_numbers(batch, row_number) if with_row_numbers else batch
            row_number += batch.height

    @override
    def has_total_labels(
        self, column_names: Sequence[str], roles: ColumnRoles, filters: Sequence[ColumnFilter]
    ) -> bool:
        predicates = self._build_predicates(roles, filters)
        for name in column_names:
            if (column := self._columns[name]).type not in _LABEL_TYPES:
                continue
            is_candidate = column.dialect.build_keyword_test(column.expression, TOTAL_KEYWORDS)
            query = self._select_columns([name]).where(is_candidate, *predicates).distinct()
            batches = self._stream_query(query)
            # The list exhausts the query, since a connection runs one at a time.
            kinds = [classify_labels(batch.to_series()).max() for batch in batches]
            if LabelKind.TOTAL in kinds:
                return True
        return False

    @override
    def read_largest_rows(
        self,
        column_names: Sequence[str],
        order_column: str,
        row_count: int,
        roles: ColumnRoles,
        filters: Sequence[ColumnFilter],
    ) -> pl.DataFrame | None:
        column = self._columns[order_column]
        if column.type is ColumnType.TEXT or (number := column.convert_to_number()) is None:
            return None
        if column.type is ColumnType.INTEGER:  # A cast would prevent the use of zone maps.
            number = column.expression
        query = self._select_columns(column_names).where(*self._build_predicates(roles, filters))
        return self._fetch_rows(query.order_by(number.desc().nulls_last()).limit(row_count))

    @override
    def iter_aggregated_batches(
        self, column_names: Sequence[str], roles: ColumnRoles, filters: Sequence[ColumnFilter]
    ) -> Iterator[pl.DataFrame]:
        predicates = self._build_predicates(roles, filters)
        merge_keys = self._build_merge_keys(roles, filters)
        for outcome in roles.outcome_columns:
            if self._aliases[outcome] not in merge_keys and not filters:
                self._check_outcome_sample(outcome)
        screened_names = [name for name in column_names if name not in roles.used_columns]
        measured_names = () if roles.unit else roles.outcome_columns
        aggregation = Aggregation(
            table=self._table,
            columns=[self._columns[name] for name in column_names],
            predicates=predicates,
            merge_keys=merge_keys,
            measured_aliases=[
                alias for name in measured_names if (alias := self._aliases[name]) in merge_keys
            ],
            screened_aliases=[self._aliases[name] for name in screened_names],
            first_time_alias=self._get_first_time_alias(roles),
        )
        selected_row_count = 0
        find_label_kind = cache(partial(self._find_label_kind, predicates=predicates))
        for batch in self._iter_aggregates(aggregation, roles):
            selected_row_count += int(batch[ROW_COUNT_COLUMN].sum())
            yield batch.with_columns(
                pl.lit(find_label_kind(name) if batch[name].has_nulls() else 0, pl.UInt8).alias(
                    name
                )
                for name in screened_names
            )
        if filters:
            self.filtered_row_count = self._count_rows() - selected_row_count
        for name, column_filter, predicate in zip(roles.where, filters, predicates, strict=True):
            # To report an unmatched value, a filter must see its column without the other filters.
            if column_filter.list_unmatched_values() or not selected_row_count:
                column = self._select_columns([name])
                for query in column.where(predicate).distinct(), column:
                    sample = self._run_query(query.limit(_FILTER_SAMPLE_ROW_COUNT))
                    column_filter.compute_mask(sample.to_series())

    @override
    def has_repeated_values(self, column_name: str) -> bool | None:
        column = self._columns[column_name]
        value = column.expression
        query = self._select_columns([column_name]).where(value.is_not(None))
        can_hash = column.dialect.supports_hashing and column.type is not ColumnType.OTHER
        if can_hash and (modulus := self._count_rows() // _HASH_SAMPLE_SIZE) > 1:
            query = query.where(func.mod(column.dialect.hash_values(value), modulus) == 0)
        query = query.group_by(value).having(func.count() > 1).limit(_REPEATED_VALUE_COUNT)
        labels = convert_to_label_series(self._run_query(query).to_series())
        return not all(map(is_missing_label, labels))

    def _count_rows(self) -> int:
        return self._run_query(sa.select(func.count()).select_from(self._table)).item()

    def _select_columns(self, column_names: Sequence[str]) -> Query:
        columns = (self._columns[name].expression for name in column_names)
        return sa.select(*columns).select_from(self._table)

    def _fetch_rows(self, query: Query) -> pl.DataFrame:
        return self._restore_names(self._run_query(query))

    def _restore_names(self, batch: pl.DataFrame) -> pl.DataFrame:
        prefixes = {"": "", MAXIMUM_ALIAS_PREFIX: MAXIMUM_PREFIX, SUM_ALIAS_PREFIX: SUM_PREFIX}
        names = {
            alias_prefix + alias: prefix + name
            for name, alias in self._aliases.items()
            for alias_prefix, prefix in prefixes.items()
        }
        names |= {ROW_COUNT_ALIAS: ROW_COUNT_COLUMN, UNIT_COUNT_ALIAS: UNIT_COUNT_COLUMN}
        return batch.rename(names, strict=False)

    def _build_predicates(
        self, roles: ColumnRoles, filters: Sequence[ColumnFilter]
    ) -> list[Expression]:
        """Return a predicate for each filter.

        All keep the rows in which a condition occurs as a label, since its filter must see those.
        """
        pairs = [
            (self._columns[name], item) for name, item in zip(roles.where, filters, strict=True)
        ]
        label_tests = [column.build_label_test(item.conditions) for column, item in pairs]
        return [sa.or_(column.build_predicate(item), *label_tests) for column, item in pairs]

    def _count_distinct_values(self, name: str, head_row_count: int) -> int:
        sample = self._select_columns([name]).limit(head_row_count).subquery()
        query = sa.select(func.count()).select_from(sa.select(sample).distinct().subquery())
        return self._run_query(query).item()

    def _find_label_kind(self, name: str, predicates: Sequence[Expression]) -> int | None:
        """Return the highest `LabelKind` in a column, or None unless it has few distinct labels."""
        if self._columns[name].type not in _LABEL_TYPES:
            return None
        if 2 * self._count_distinct_values(name, _LABEL_SAMPLE_ROW_COUNT) > _LABEL_SAMPLE_ROW_COUNT:
            return None
        query = self._select_columns([name]).where(*predicates).distinct()
        labels = self._run_query(query.limit(_MAX_LISTED_LABELS)).to_series()
        kind = int(classify_labels(labels).to_numpy().max(initial=0))
        return kind if len(labels) < _MAX_LISTED_LABELS else None

    def _check_outcome_sample(self, outcome: str) -> None:
        """Reject an ID column from its first rows, long before the engine has grouped them all."""
        for row_count in _HEAD_ROW_COUNT, 2 * MAX_CATEGORIES:
            label_count = self._count_distinct_values(outcome, row_count)
            check_category_count(label_count)
            if 2 * label_count < row_count:
                return

    def _build_merge_keys(
        self, roles: ColumnRoles, filters: Sequence[ColumnFilter]
    ) -> dict[str, list[MergeKey]]:
        """Return, by alias, keys for each column that only conditions and periods evaluate.

        Values whose keys are equal are interchangeable in all of the column's roles.
        """
        options = self._read_options
        role_keys = [
            (
                name,
                self._columns[name].build_range_key(each.conditions, each.list_candidate_values()),
            )
            for name, each in zip(roles.where, filters, strict=True)
        ]
        for outcome in roles.outcome_columns:
            values = expand_condition_lists([*options.success, *options.failure])
            conditions = [] if options.categories else parse_conditions(values)
            labels = [*values, *expand_comma_lists(values)]
            key = self._columns[outcome].build_range_key(conditions, labels)
            role_keys.append((outcome, key))
        if roles.time is not None:
            column = self._columns[roles.time]
            key = column.build_period_key(roles.period) if roles.period else None
            role_keys.append((roles.time, key))
        excluded_names = {
            *roles.group_columns,
            *roles.keep,
            *roles.count_columns,
            roles.sample_weight,
        }
        excluded_names.update(name for name, key in role_keys if key is None)
        merge_keys: dict[str, list[MergeKey]] = {}
        for name, key in role_keys:
            if name not in excluded_names and key is not None:
                merge_keys.setdefault(self._aliases[name], []).append(key)
        return merge_keys

    def _get_first_time_alias(self, roles: ColumnRoles) -> str | None:
        """Return the time column if only each unit's first time is used, and SQL can order it."""
        if roles.unit is None or roles.time is None:
            return None
        column = self._columns[roles.time]
        has_second_role = roles.time in replace(roles, time=None).used_columns
        return column.alias if column.type in TEMPORAL_TYPES and not has_second_role else None

    def _get_mergeable_unit(self, roles: ColumnRoles) -> SqlColumn | None:
        """Return the unit column, if equal labels are equal values and the engine can hash."""
        if roles.unit is None or roles.keep != (roles.unit,):
            return None
        unit = self._columns[roles.unit]
        if roles.unit in replace(roles, keep=()).used_columns or not unit.dialect.supports_hashing:
            return None
        if unit.type is not ColumnType.TEXT or self._read_options.case == "merge":
            return unit if unit.type is ColumnType.INTEGER else None
        may_need_trimming = unit.dialect.match_pattern(unit.expression, "^[^!-~]|[^!-~]$")
        query = self._select_columns([roles.unit]).where(may_need_trimming).limit(1)
        return unit if self._run_query(query).is_empty() else None

    def _iter_aggregates(
        self, aggregation: Aggregation, roles: ColumnRoles
    ) -> Iterator[pl.DataFrame]:
        """Yield the rows with valid counts summed, then any others grouped by every column.

        The caller parses the second batch, and so reports an invalid count with its value.
        """
        count_columns, unit = roles.count_columns, self._get_mergeable_unit(roles)
        columns = [self._columns[name] for name in count_columns]
        # A count column with a second role must keep its values, so it cannot be summed.
        is_summable = count_columns and set(count_columns).isdisjoint(roles.label_columns)
        if not (is_summable and (tests := list_validity_tests(columns, roles.total_roles))):
            yield self._fetch_cells(aggregation, unit)
            return
        aliases = [column.alias for column in columns]
        summation = replace(aggregation, summed_aliases=aliases, validity_tests=tests)
        sums = self._fetch_cells(summation, unit, count_columns)
        is_valid = sa.case(*((test, 1) for test in tests), else_=0) == 1
        if has_invalid_rows := (sums[MAXIMUM_PREFIX + count_columns[-1]] >= MAX_TRIALS).any():
            summation = replace(summation, predicates=[*aggregation.predicates, is_valid])
            sums = self._fetch_cells(summation, None, count_columns)  # With the original units.
        for name in count_columns:  # A float64 sum is exact up to this limit, and cannot wrap.
            check_trial_count(float(sums[name].sum()))
        integers = [sums[name].cast(pl.Int64) for name in count_columns]
        yield sums.with_columns(*integers, pl.lit(True).alias(IS_SUMMED_COLUMN))
        if has_invalid_rows:
            predicates = [*aggregation.predicates, ~is_valid]
            yield self._fetch_cells(replace(aggregation, predicates=predicates), None)

    def _fetch_cells(
        self, aggregation: Aggregation, unit: SqlColumn | None, summed_names: Sequence[str] = ()
    ) -> pl.DataFrame:
        """Run `aggregation`. With a `unit`, counts are totals over the identical units."""
        query = aggregation.build_query() if unit is None else aggregation.build_unit_query(unit)
        cells = self._fetch_rows(query.limit(MAX_GROUPS + 1))
        check_group_count(cells.height)
        cells = cells.filter(cells[ROW_COUNT_COLUMN].cast(pl.Int64) > 0)  # If there are no keys.
        integer_names = {ROW_COUNT_COLUMN, UNIT_COUNT_COLUMN} & set(cells.columns)
        statistic_names = (n for n in cells.columns if n.startswith((MAXIMUM_PREFIX, SUM_PREFIX)))
        cells = cells.with_columns(
            *(cells[name].cast(pl.Int64) for name in integer_names),
            *(cells[name].cast(pl.Float64) for name in (*summed_names, *statistic_names)),
        )
        if unit is None:
            return cells
        totals = (
            cells[name] * cells[UNIT_COUNT_COLUMN] for name in (ROW_COUNT_COLUMN, *summed_names)
        )
        return cells.with_columns(*totals)
