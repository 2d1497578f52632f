"""Passes that make a module of the core set cheaper to run. Each is a function from module to module."""
