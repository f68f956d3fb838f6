"""The kinds of experiment. Each joins some of the science to the pipeline."""
