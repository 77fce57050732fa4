"""Many fits at once: groups, the bootstrap and simulation studies."""
