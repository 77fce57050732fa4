"""The bootstrap, and studies by simulation."""
