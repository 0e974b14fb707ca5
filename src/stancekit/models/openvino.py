"""OpenVINO, imported with its telemetry off. Nothing else may import it first."""

import os

# It reports to an analytics service as it is imported, unless this is set.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

from openvino import AsyncInferQueue, Core
from openvino import opset13 as ops

__all__ = ["AsyncInferQueue", "Core", "ops"]
