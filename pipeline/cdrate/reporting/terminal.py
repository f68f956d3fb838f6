"""The findings of a study on one screen: its sentences first, and then a short table."""

import html
import textwrap

import pandas as pd

from cdrate.reporting.view import View

SCREEN_LINES = 40
MOST_ROWS = 20
USUAL_WIDTH = 120


class Findings:
    """What `cdrate fit` prints. It shows as text in a terminal, and as HTML in a notebook.

    Attributes:
        sentences: Each finding, and each caveat on it.
        table: The short table, as a DataFrame.
    """

    def __init__(self, view: View) -> None:
        self._overview = view.overview()
        self._main_table = next(iter(view.table_makers()))
        self.sentences = view.headline()
        self.table = self._overview.display
        # After a headline and the table, only what they leave unsaid is worth the space.
        further = {
            each.subject: each.details if self.sentences else (each.sentence, *each.details)
            for each in view.further_findings()
        }
        self._further = {subject: texts for subject, texts in further.items() if texts}

    def text(self, width: int = USUAL_WIDTH) -> str:
        """Return them for a terminal that is so many letters wide."""

        def wrapped(text: str, indent: str = "") -> list[str]:
            wrapper = textwrap.TextWrapper(width, indent, indent + "  ", break_on_hyphens=False)
            return wrapper.wrap(text)

        table = self._overview
        lines = [line for sentence in self.sentences for line in wrapped(sentence)]
        lines += [""] if lines else []
        header, *rows = table.text().splitlines()
        lines += [*wrapped(f"{table.title}. {table.caption}"), "", header, *rows[:MOST_ROWS], ""]
        is_whole = len(rows) <= MOST_ROWS
        for subject, texts in self._further.items():
            paragraph = wrapped(f"{subject}:")
            paragraph += [line for text in texts for line in wrapped(text, "  ")]
            if len(lines) + len(paragraph) > SCREEN_LINES - 2:
                is_whole = False
            else:
                lines += paragraph
        if not is_whole:
            commands = f"`cdrate fit STORE --table {self._main_table}` and `cdrate report STORE`"
            lines += wrapped(f"{commands} have it all.")
        return "\n".join(lines).rstrip()

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        table = self._overview
        further = [f"{name}: {text}" for name, texts in self._further.items() for text in texts]
        before, after = (
            "".join(f"<p>{html.escape(text)}</p>" for text in texts)
            for texts in ([*self.sentences, f"{table.title}. {table.caption}"], further)
        )
        cells = pd.DataFrame(table.rows, columns=table.header)
        return f"<div class='tex2jax_ignore mathjax_ignore'>{before}{cells.to_html(index=False)}{after}</div>"
