"""Spells statements as C11 with GNU vectors."""
