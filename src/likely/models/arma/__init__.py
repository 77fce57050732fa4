"""Regression errors that follow their own past."""
