"""The templates behind every page. Whatever goes into one is escaped."""

import base64
import hashlib
import math
import re
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from stancekit.highlight import caption

_UNSHOWABLE = re.compile("[\x00\ud800-\udfff]")


def render(name: str, /, *, package: str = __package__, **values: Any) -> str:
    """Fill a template of this package, or of another that builds on these."""
    return _UNSHOWABLE.sub("\ufffd", _environment(package).get_template(name).render(values))


def asset(name: str, package: str = __package__) -> Markup:
    """Return a style sheet or a script, to go into a page as it is."""
    return Markup((files(package) / "templates" / name).read_text(encoding="utf-8"))


def policy(script: str, *more: str) -> str:
    """Return a content security policy under which a page runs its one script and loads nothing."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    rules = "default-src 'none'", f"script-src 'sha256-{digest}'", "style-src 'unsafe-inline'", "img-src data:"
    return "; ".join((*rules, "base-uri 'none'", "form-action 'none'", *more))


def percent(share: float, digits: int = 1) -> str:
    """Spell a share. One that is not 0 or 1 never rounds to either, so that no interval looks closed."""
    if math.isnan(share):
        return "\u2013"
    least = 10.0**-digits
    if 0 < 100 * share < least / 2:
        return f"<{least:g}%"
    return f">{100 - least:g}%" if 0 < 100 * (1 - share) < least / 2 else f"{100 * share:.{digits}f}%"


@cache
def _environment(package: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(name) for name in dict.fromkeys((package, __package__))])
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals.update(asset=asset, version=version("stancekit"), finite=math.isfinite)
    environment.filters.update(
        percent=percent,
        caption=caption,
        number=lambda value: f"{value:,.1f}".removesuffix(".0"),
        points=lambda share: f"{100 * share:+.1f}".replace("-", "\u2212"),
        cut=lambda text, length=120: text if len(text) <= length else text[:length] + "…",
    )
    return environment
