"""Whole numbers, rounded up."""


def ceil_div(total: int, part: int) -> int:
    """How many parts it takes to cover `total`."""
    return -(-total // part)


def round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple
