"""The control, the menu entries and the position of each option in the form."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from starlette.datastructures import QueryParams

from tallybayes.data.options import OPTION_SPECS, TableLayout
from tallybayes.parameters import TRUE_TEXT, ParameterSpec, ValueKind
from tallybayes.registry import VerbSpec
from tallybayes.reporting.sections import SECTIONS
from tallybayes.web.forms import (
    DISABLED_TEXT,
    describe_form_parameters,
    get_texts,
    is_column_option,
)
from tallybayes.web.inputs import InputMode, PageInput
from tallybayes.web.messages import format_field_label, replace_option_names
from tallybayes.web.preview import Preview

_COMMON_VERB_OPTION_COUNT = 3
_COMMON_LAYOUT_OPTIONS = {
    TableLayout.LONG: ("outcome", "success"),
    TableLayout.TOTALS: ("successes", "trials"),
}
_MAX_CONDITION_LABELS = 12
# Entries for options whose annotation is a plain string.
_STATIC_CHOICES = {
    "reduce": ("any", "all", "pass@2", "pass@5", "pass^2"),
    "include": tuple(SECTIONS),
}


class Control(StrEnum):
    """The HTML control of a field."""

    TEXT = auto()
    CHECKBOX = auto()
    MENU = auto()
    MENUS = auto()
    """One menu for each selected value, and an empty one."""


class FieldGroup(StrEnum):
    """The part of the form that shows a field."""

    TABLE = auto()
    """Above the first rows: the choice of a table or sheet."""
    COMMON = auto()
    VERB = auto()
    DATA = auto()


@dataclass(frozen=True)
class Field:
    """One option in the form."""

    spec: ParameterSpec
    description: str
    control: Control
    texts: list[str]
    """The submitted values."""
    choices: Sequence[str]
    """The entries of a menu."""
    accepts_other: bool
    """Whether the menu also offers to type a value."""
    group: FieldGroup

    @property
    def label(self) -> str:
        """The visible name."""
        return format_field_label(self.spec.name)

    @property
    def placeholder(self) -> str:
        """The default value as text."""
        default = self.spec.default
        if default is False:
            return "no"
        return "" if default in (None, inspect.Parameter.empty) else str(default)

    def format_choice(self, choice: str) -> str:
        """Return the visible text of a menu entry."""
        return "yes" if self.spec.accepts_true and choice == TRUE_TEXT else choice


@dataclass(frozen=True)
class FormBuilder:
    """The inputs from which the fields of one request follow."""

    verb: VerbSpec
    query: QueryParams
    page_input: PageInput
    preview: Preview | None
    tables: Mapping[str, list[str]]
    """The values of `table` or `sheet` in the uploaded file."""

    def build_fields(self, invalid_name: str | None) -> list[Field]:
        """Return the fields that apply to the form of the data, are set, or are `invalid_name`."""
        specs = [
            spec
            for spec in describe_form_parameters(self.verb).values()
            if self._is_applicable(spec)
            or get_texts(self.query, spec.name)
            or spec.name == invalid_name
        ]
        common_names = self._list_common_names(specs)
        fields = [self._build_field(spec, spec.name in common_names) for spec in specs]
        return sorted(fields, key=lambda field: not field.spec.is_data_option)

    def _is_applicable(self, spec: ParameterSpec) -> bool:
        """Return False for an option that requires columns, if the counts are typed."""
        if self.page_input.is_table:
            return True
        if spec.is_data_option:
            return spec.is_label and self.page_input.mode is InputMode.CATEGORIES
        return not is_column_option(spec)

    def _list_common_names(self, specs: Sequence[ParameterSpec]) -> set[str]:
        """Return the leading options of the verb, those of the table's layout, and those set."""
        verb_specs = [
            spec
            for spec in specs
            if not (spec.is_data_option or isinstance(spec.default, str))
            and spec.name not in ("prior", "level")
        ][:_COMMON_VERB_OPTION_COUNT]
        given_names = {spec.name for spec in specs if get_texts(self.query, spec.name)}
        names = given_names | {spec.name for spec in verb_specs}
        if not self.page_input.is_table:
            return names
        layouts = {
            spec.metadata.layout for name, spec in OPTION_SPECS.items() if name in given_names
        } - {None}
        if not (layouts or getattr(SECTIONS.get(self.verb.name), "has_columns", None)):
            layouts = set(_COMMON_LAYOUT_OPTIONS)
        for layout, option_names in _COMMON_LAYOUT_OPTIONS.items():
            names.update(option_names if layout in layouts else ())
        return names | {"by", "time"}

    def _build_field(self, spec: ParameterSpec, is_common: bool) -> Field:
        texts, choices = get_texts(self.query, spec.name), self._list_choices(spec)
        is_closed = (
            spec.kind is ValueKind.CHOICE or is_column_option(spec) or spec.name in self.tables
        )
        if spec.kind is ValueKind.FLAG:
            control = Control.CHECKBOX
        elif choices is None:
            control = Control.TEXT
        elif spec.kind in (ValueKind.NAMES, ValueKind.CONDITIONS) and TRUE_TEXT not in texts:
            control = Control.MENUS
        else:
            control = Control.MENU
        if spec.name in self.tables:
            group = FieldGroup.TABLE
        elif is_common:
            group = FieldGroup.COMMON
        else:
            group = FieldGroup.DATA if spec.is_data_option else FieldGroup.VERB
        # A menu keeps a submitted value that the data lacks.
        entries = list(dict.fromkeys([*(choices or ()), *texts]))
        description = replace_option_names(self.verb, spec.description or "")
        return Field(spec, description, control, texts, entries, not is_closed, group)

    def _list_choices(self, spec: ParameterSpec) -> Sequence[str] | None:
        """Return the entries of the menu of `spec`, or None for a text field."""
        if spec.name in self.tables:
            return self.tables[spec.name]
        if is_column_option(spec):
            columns = self.preview.columns if self.preview else []
            return [*columns, *[DISABLED_TEXT] * spec.accepts_false]
        if spec.is_label:
            return self._list_labels(is_outcome=spec.is_data_option)
        if spec.kind is ValueKind.CONDITIONS:
            return [
                spec.format_value({name: label})[0]
                for name, labels in (self.preview.labels if self.preview else {}).items()
                if len(labels) <= _MAX_CONDITION_LABELS
                for label in labels
            ]
        if spec.accepts_true and spec.kind is ValueKind.NAMES:  # All metrics, or those named.
            metrics = get_texts(self.query, "outcome", "successes")
            return [TRUE_TEXT, *(metrics if len(metrics) > 1 else ())]
        choices = [*[TRUE_TEXT] * spec.accepts_true, *spec.choices]
        return choices or _STATIC_CHOICES.get(spec.name)

    def _list_labels(self, *, is_outcome: bool) -> list[str]:
        """Return the labels of the outcomes, or else of the groups."""
        if self.preview is None:
            return get_texts(self.query, "row_name")
        if not is_outcome:
            by = get_texts(self.query, "by") or self.preview.defaults.by or ()
            return self.preview.list_labels(by)
        columns = get_texts(self.query, "outcome", "actual") or self.preview.sample.columns
        return get_texts(self.query, "counts") or self.preview.list_labels(columns)
