"""Any Python function of named parameters."""
