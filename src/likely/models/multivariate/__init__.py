"""Normal vectors."""
