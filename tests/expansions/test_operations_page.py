from operations_table import PAGE, current_page


def test_the_page_of_operations_is_current():
    assert PAGE.read_text() == current_page(), "run: python tests/expansions/operations_table.py"
