"""The `evaluate` report that the diagnosis builds on, at the sizes that real tables have."""

from results.made_up import decisions, group, runs

from fairbench.reporting.render import View, render


def test_one_run_shows_its_n():
    (line,) = [
        line for line in render(runs("bl", "acc", [0.8]), "terminal").splitlines() if line.startswith("Runs (n)")
    ]
    assert line.split()[-1] == "1"


def test_a_long_intersection_is_abridged_only_in_the_terminal():
    record = decisions()
    groups = [group([f"g{n:02}", "Amer-Indian-Eskimo-Aleut-Other"], 100, n, n / 20, 0.01) for n in range(1, 21)]
    record.groups.append(record.groups[0] | {"attributes": ["band", "race"], "groups": groups})
    terminal, page = (render([record], format, View(groups=True)) for format in ("terminal", "markdown"))
    terminal = terminal[terminal.index("By band × race (selected") :]  # the findings above it name groups too
    assert [n for n in range(1, 21) if f"g{n:02}" in terminal] == [1, 2, 3, 4, 5, 20]
    assert terminal.count("Eskimo") == terminal.count("Aleut") == 6 and page.count("Eskimo") >= 20
