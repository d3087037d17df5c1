"""What `workspace.yaml` loads: the assets and schedules of the lake named by `AQ_LAKE`."""

from aq_pipeline.orchestration.automation import with_automation
from aq_pipeline.settings import Settings

defs = with_automation(Settings())
