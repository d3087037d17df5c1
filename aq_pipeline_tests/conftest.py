import sys
from pathlib import Path

import pandas as pd
import pytest

from aq_pipeline.cli.main import main

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the real data sets are absent")
    return REAL_DATA


@pytest.fixture
def aq(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in a folder and a lake of the test's own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AQ_LAKE", str(tmp_path / "lake"))
    monkeypatch.setenv("AQ_WORKERS", "1")

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["aq", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        code, text = ended.value.code, "".join(capsys.readouterr())
        if isinstance(code, str):
            code, text = 1, text + code
        assert (code or 0) == status, text
        return text

    return run


@pytest.fixture
def exported(aq):
    def read(table="observations"):
        aq("export", table, "--out", "export.parquet")
        return pd.read_parquet("export.parquet")

    return read


@pytest.fixture
def ingested(aq, exported):
    """Ingests one file, and returns the lake's observations."""

    def read(content, name="file.csv", status=0):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        aq("ingest", name, "--region", "data", status=status)
        return exported()

    return read
