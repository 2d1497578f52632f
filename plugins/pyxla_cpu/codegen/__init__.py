"""Spells statements as C11 with GNU vectors.

printer.py       statements
expressions.py   scalars and indices
accesses.py      loads and stores, with the shuffles of gathers.py, and the variables that registers.py chooses
operations.py    one function of values that have names
code.py          the lines and scopes of one C function, and the names of its values
library.py       the vector types and math functions that it needs
files.py         whole functions and files
"""
