"""The statistics behind summaries and plots, so that the display layer computes none."""
