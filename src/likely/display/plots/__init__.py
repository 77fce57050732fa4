"""Drawing on matplotlib axes. Only `canvas` imports matplotlib, and only when it must make a figure."""
