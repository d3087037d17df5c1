"""What `workspace.yaml` loads: the assets of the lake named by `AQ_LAKE`."""

from aq_pipeline.orchestration.graph import build_definitions
from aq_pipeline.settings import Settings

defs = build_definitions(Settings())
