"""Text, HTML, plots and reports. Nothing here computes statistics."""
