"""From the Dataset of a CD study to its verdicts, tables and figures."""
