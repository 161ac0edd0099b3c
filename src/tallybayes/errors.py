"""The exception type that tallybayes raises for invalid input."""


class InputError(ValueError):
    """A parameter, count, option or file is invalid. The message names it and the correction.

    Attributes:
        parameter: The Python name of the invalid parameter, such as `"date_format"`, or None if
            the error is not attributable to one parameter.
    """

    def __init__(self, message: str, parameter: str | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter
