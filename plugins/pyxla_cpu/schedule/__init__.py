"""Turns loop nests into statements for one target: loop order, vectors, unrolling, tiles and tasks."""
