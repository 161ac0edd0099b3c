import inspect
import subprocess
import sys

import tallybayes as tb
from tallybayes.analyses.common.verdicts import FINDINGS
from tallybayes.analyses.track import follow
from tallybayes.registry import VERBS


def test_exported_functions_are_the_registered_verbs_and_follow():
    exports = {name: getattr(tb, name) for name in tb.__all__}
    functions = {name: value for name, value in exports.items() if inspect.isfunction(value)}
    assert functions.pop("follow") is follow
    assert functions == {verb.name: verb.load_function() for verb in VERBS}


def test_data_options_are_exported():
    assert "outcome" in tb.DataOptions.__annotations__


def test_registry_import_loads_no_analysis():
    script = "import sys, tallybayes.registry; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_findings_are_the_verdicts_and_require_existing_options():
    assert {finding for verb in VERBS for finding in verb.findings} == set(FINDINGS)
    for verb in VERBS:
        parameters = inspect.signature(verb.load_function()).parameters
        assert set(verb.findings.values()) <= {None, *parameters}
