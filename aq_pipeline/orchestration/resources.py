"""The lake, as assets receive it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

from aq_pipeline.domain.errors import UserError
from aq_pipeline.storage.lake import Lake
from aq_pipeline.storage.model_index import Version


class LakeResource(dg.ConfigurableResource[None]):
    root: str
    workers: int
    mlflow_port: int

    @contextmanager
    def opened(self) -> Iterator[Lake]:
        """A fault that the user can mend fails the step with its message alone."""
        try:
            yield Lake.open(Path(self.root))
        except UserError as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    def link(self, version: Version) -> dg.UrlMetadataValue:
        page = f"#/experiments/{version.experiment_id}/runs/{version.run_id}"
        return dg.MetadataValue.url(f"http://127.0.0.1:{self.mlflow_port}/{page}")
