"""Run the tutorial, and store its figures under the names that the page shows."""

import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt

folder = Path(__file__).parent
page = (folder / "tutorial.rst").read_text("utf-8")
exec("".join(one.source for one in doctest.DocTestParser().get_examples(page)), {})
names = re.findall(r"^\.\. image:: (\S+)", page, re.MULTILINE)
for number, name in zip(plt.get_fignums(), names, strict=True):
    plt.figure(number).savefig(folder / name, dpi=100)
