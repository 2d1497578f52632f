"""Measurements of pyxla beside what it replaces. `python -m benchmarks` is the main one."""
