"""The passes that rewrite `while` loops, and in `state` what they all need to know of one."""
