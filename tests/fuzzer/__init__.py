"""A graph fuzzer. `python -m fuzzer --help`, run in tests/, and docs/fuzzing.md say how to use it."""
