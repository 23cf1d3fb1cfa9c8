"""The settings of the reports."""

from collections.abc import Sequence

from f5bench.core.settings.base import Settings, setting


class ReportOptions(Settings, heading="Reports"):
    by: Sequence[str] = setting((), "Break the scores down by these.")
    published: bool = setting(False, "Add the published figures to the table for the paper.")
