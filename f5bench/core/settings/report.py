"""The settings of the reports."""

from collections.abc import Sequence

from f5bench.core.settings.base import Settings, setting


class ReportOptions(Settings, heading="Reports"):
    by: Sequence[str] = setting(
        (), "Break the scores down by speaker, text_length, prompt_length, or an extra field of your list."
    )
    published: bool = setting(
        False, "Add the papers' figures to table.md and table.tex, where the list and the judge are the papers' own."
    )
