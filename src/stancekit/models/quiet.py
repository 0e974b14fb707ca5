"""Keeping `transformers` off the terminal."""

from transformers.utils import logging


def quiet_transformers() -> None:
    """Hide its progress bars and reports. The one about unused classifier weights is expected, and would only alarm."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
