"""The local pages and the JSON API: thin callers of the library."""

from stancekit.web.app import labelling_app
from stancekit.web.coding import audit_app
from stancekit.web.guard import Guard
from stancekit.web.methods import Methods
from stancekit.web.server import Server

__all__ = ["Guard", "Methods", "Server", "audit_app", "labelling_app"]
