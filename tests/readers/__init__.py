"""Runs libFuzzer on the readers of files."""
