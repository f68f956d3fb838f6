"""What a terminal shows of a study: the finding first, and one screen in all."""

import textwrap

from cdrate.reporting.view import View

SCREEN_LINES = 40
MOST_ROWS = 20


def terminal_summary(view: View, width: int) -> str:
    def wrapped(text: str, indent: str = "") -> list[str]:
        return textwrap.wrap(
            text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
        )

    headline = view.headline()
    lines = [*wrapped(headline), ""] if headline else []
    table = view.overview()
    header, *rows = table.text().splitlines()
    lines += [*wrapped(f"{table.title}. {table.caption}"), "", header, *rows[:MOST_ROWS], ""]
    main_table = next(iter(view.table_makers()))
    is_whole = len(rows) <= MOST_ROWS and table.name in view.table_makers()
    for finding in view.further_findings():
        # After a headline and the table, only what they leave unsaid is worth the space.
        texts = finding.details if headline else (finding.sentence, *finding.details)
        paragraph = (
            [*wrapped(f"{finding.subject}:"), *wrapped(" ".join(texts), "  ")] if texts else []
        )
        if len(lines) + len(paragraph) > SCREEN_LINES - 2:
            is_whole = False
        else:
            lines += paragraph
    if not is_whole:
        lines += wrapped(
            f"`cdrate fit STORE --table {main_table}` and `cdrate report STORE` have it all."
        )
    return "\n".join(lines).rstrip()
