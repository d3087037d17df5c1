"""Lists what the registry holds, and deletes from it so that the space is really freed."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from aq_pipeline.domain.errors import RegistryError
from aq_pipeline.storage.model_index import artifact_root
from aq_pipeline.storage.places import remove_tree
from aq_pipeline.storage.registry import ABSENT, TEMPORARY, Registry, named_faults, tracking_uri

_PAGE = 1000


@dataclass(frozen=True)
class Registered:
    """A version as MLflow lists it."""

    name: str
    version: int
    run_id: str
    cutoff: str
    aliased: bool
    temporary: bool

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.version}"


def _pages(search: Callable[..., Any], *arguments: object) -> Iterator[Any]:
    token = None
    while True:
        page = search(*arguments, max_results=_PAGE, page_token=token)
        yield from page
        if not (token := page.token):
            return


@named_faults()
def every_version(registry: Registry) -> list[Registered]:
    aliased = {
        (model.name, int(number))
        for model in _pages(registry.client.search_registered_models)
        for number in model.aliases.values()
    }
    return [
        Registered(
            found.name,
            int(found.version),
            found.run_id,
            found.tags["cutoff"],
            (found.name, int(found.version)) in aliased,
            found.tags.get(TEMPORARY) == "true",
        )
        for found in _pages(registry.client.search_model_versions)
        if "cutoff" in found.tags
    ]


@named_faults()
def unfinished_runs(registry: Registry, before: pd.Timestamp) -> list[str]:
    """What a process left when it was killed while registering."""
    wanted = (
        f"attributes.status = 'RUNNING' and tags.{TEMPORARY} = 'true' "
        f"and attributes.start_time < {int(before.timestamp() * 1000)}"
    )
    runs = _pages(registry.client.search_runs, [registry.experiment_id], wanted)
    return [run.info.run_id for run in runs]


@named_faults()
def delete_with_files(
    registry: Registry, versions: Sequence[Registered], other_runs: Sequence[str]
) -> None:
    """A version goes last, so that an interrupted deletion is found and finished."""
    deleted = []
    for run_id in dict.fromkeys([*(version.run_id for version in versions), *other_runs]):
        remove_tree(artifact_root(registry.lake) / run_id)
        with named_faults(*ABSENT):
            registry.client.delete_run(run_id)
            deleted.append(run_id)
    for version in versions:
        registry.client.delete_model_version(version.name, str(version.version))
    # Deleting only hides a run's rows. A server's own database is cleaned on the server.
    for first in () if registry.lake.mlflow_url else range(0, len(deleted), 3 * _PAGE):
        uri = tracking_uri(registry.lake)
        store = ["--backend-store-uri", uri, "--tracking-uri", uri]
        runs = ["--run-ids", ",".join(deleted[first : first + 3 * _PAGE])]
        done = subprocess.run(
            [sys.executable, "-m", "mlflow", "gc", *store, *runs], capture_output=True
        )
        if done.returncode:
            raise RegistryError(f"mlflow gc failed: {done.stderr[-300:].decode()}")
