"""Writes a table to a file that the user named."""

from pathlib import Path

import pandas as pd

from aq_pipeline.reporting.table_files import table_format, write_table
from aq_pipeline.storage.atomic import replacing


def save_table(table: pd.DataFrame, path: Path) -> None:
    suffix = table_format(path)
    with replacing(path) as temporary:
        write_table(table, temporary, suffix)
