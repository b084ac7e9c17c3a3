"""Warpglass for scripts and notebooks: a thin layer over its command line and its SQL views."""

from importlib.metadata import version

from ._capture import Capture, Job, open
from ._program import Error
from ._recording import Recording, prepare, record
from ._results import Check, Diff, Report, Result

__all__ = ["Capture", "Check", "Diff", "Error", "Job", "Recording", "Report", "Result", "open", "prepare", "record"]
__version__ = version("warpglass")
