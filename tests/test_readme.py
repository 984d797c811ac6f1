"""The README's snippet, on the real table that it loads."""

from pathlib import Path

import pytest


def test_the_snippet_runs_and_agrees_with_the_table():
    readme, names = Path(__file__).parents[1] / "README.md", {}
    exec(readme.read_text("utf-8").split("```python")[1].split("```")[0], names)
    density, males = names["density"], names["penguins"].query("sex == 'male'")
    heavy = density.probability({"body_mass_g": slice(5000, None)}, given={"sex": "male"})
    assert heavy == pytest.approx((males.body_mass_g >= 5000).mean(), abs=0.05)
