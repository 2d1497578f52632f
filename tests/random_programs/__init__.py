"""Seeded random programs, for finding silent wrong answers. For a long run: `python tests/random_programs --help`."""
