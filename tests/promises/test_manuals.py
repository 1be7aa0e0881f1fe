"""The examples in each release's manual still run. Their numbers may have changed."""

import pytest

from .test_pickles import MAKE, RELEASES

TODAY = MAKE["manual"]().split("# page: ")  # these already run as doctests
PAGES = [
    pytest.param(program, id=f"{folder.name}-{page}")
    for folder in RELEASES
    for text in (folder / "manual.txt").read_text("utf-8").split("# page: ")[1:]
    if text not in TODAY
    for page, program in [text.split("\n", 1)]
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")
@pytest.mark.parametrize("program", PAGES)
def test_a_page_runs_unchanged(program):
    exec(program, {"__name__": "manual"})
