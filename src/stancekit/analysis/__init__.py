"""From labels to findings: shares, blind audits that correct them, and the report."""

from stancekit.analysis.audit import Audit
from stancekit.analysis.report import Report
from stancekit.analysis.scope import Scope
from stancekit.analysis.tables import DataTable

__all__ = ["Audit", "DataTable", "Report", "Scope"]
