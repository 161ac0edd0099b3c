import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_run_rejects_older_interpreter(tmp_path):
    for name in "run", "pyproject.toml", "requirements.lock":
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".python-version").write_text("3.99\n")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHON"}
    process = subprocess.run(
        [tmp_path / "run", "tallybayes"], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 1
    assert "requires Python 3.99 or later" in process.stderr
    assert not (tmp_path / ".venv").exists()
