from itertools import combinations

import matplotlib
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from results.made_up import benchmark, decisions, full, record

from fairbench.errors import InputError
from fairbench.reporting.figures.drawing import styled
from fairbench.reporting.figures.gallery import FIGURES
from fairbench.reporting.render import View, write_report
from fairbench.results.comparison import tables

PAIR = full("bl", 0.85, 0.8, 2) + full("sf", 0.84, 0.99, 2)


def figure(name, records):
    with styled():
        drawn = FIGURES[name](tables(records)[0], View())
        FigureCanvasAgg(drawn).draw()
    return drawn


@pytest.mark.parametrize(("format", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_both_figures_are_written_whatever_the_names(tmp_path, format, start):
    records = [run.replaced(dataset="$\\broken{$ 性别 \x00 😀", method="$x_{$ 性") for run in PAIR[2:]]
    with matplotlib.rc_context({"text.usetex": True}):
        paths = write_report(records, tmp_path / f"out.{format}", None)
    assert [path.name for path in paths] == [f"out-confusion.{format}", f"out-tradeoff.{format}"]
    assert all(path.read_bytes().startswith(start) for path in paths)


def test_each_table_gets_its_own_files_in_the_folder_and_the_same_bytes_again(tmp_path):
    records = [record(dataset=name, metrics={"acc": 0.5, "fta": 0.5}) for name in ("../a", "a")]
    paths = write_report(records, tmp_path / "out.svg", None)
    assert len(set(paths)) == 2
    assert {path.parent for path in paths} == {tmp_path}
    first = paths[0].read_bytes()
    assert write_report(records[:1], tmp_path / "again.svg", None)[0].read_bytes() == first


def test_decisions_alone_have_no_figures(tmp_path):
    with pytest.raises(InputError, match="nothing to draw"):
        write_report([decisions()], tmp_path / "out.png", None)


def test_bars_are_the_four_rates():
    rates = {"tfr": 0.6, "tbr": 0.2, "ffr": 0.15, "fbr": 0.05}
    bars = [bar for bar in figure("confusion", [record(metrics=rates)]).axes[0].patches if bar.get_clip_on()]
    assert [bar.get_width() for bar in bars] == pytest.approx(list(rates.values()))
    assert [bar.get_x() for bar in bars] == pytest.approx([0, 0.6, 0.8, 0.95])


def test_the_front_leaves_out_collapsed_and_beaten_methods():
    points = {"bl": (0.8, 0.85), "sf": (0.95, 0.84), "cda": (0.9, 0.8), "lfr": (1.0, 0.7)}
    records = [
        record(name, metrics={"fta": fta, "acc": acc}, collapsed=name == "lfr", majority_rate=0.7)
        for name, (fta, acc) in points.items()
    ]
    lines = {line.get_label(): line.get_xydata().tolist() for line in figure("tradeoff", records).axes[0].lines}
    assert lines["Pareto front"] == [[0.8, 0.85], [0.95, 0.84]]
    assert lines["Fairea's baseline"] == [[0.8, 0.85], [1, 0.7]]


@pytest.mark.parametrize("name", ["confusion", "tradeoff"])
@pytest.mark.parametrize("identical", [False, True])
def test_eleven_close_methods_have_no_text_on_other_text_or_off_the_page(name, identical):
    records = benchmark()
    if identical:
        records = [run.replaced(metrics=records[0].metrics) for run in records]
    drawn = figure(name, records)
    texts = [*drawn.texts, *drawn.legends, *(text for axes in drawn.axes for text in axes.texts)]
    texts += [axes.get_legend() for axes in drawn.axes if axes.get_legend()]
    boxes = [text.get_window_extent().padded(-1) for text in texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    page = drawn.extent.transformed(drawn.transFigure)
    assert all(page.contains(*box.min) and page.contains(*box.max) for box in boxes)


def test_a_sweep_is_one_curve_in_the_order_of_its_weight():
    points = {10: (0.99, 0.8), 0.1: (0.9, 0.85), 1: (0.97, 0.84)}
    records = [record(metrics={"fta": 0.8, "acc": 0.85})]
    for weight, (fta, acc) in points.items():
        options = {"multiplier_rate": weight, "lipschitz": 1}
        records.append(record("sf", metrics={"fta": fta, "acc": acc}, options=options, key=f"key-{weight}"))
    lines = {line.get_label(): line.get_xydata().tolist() for line in figure("sweep", records).axes[0].lines}
    assert lines["SF: multiplier_rate 0.1 to 10"] == [[0.9, 0.85], [0.97, 0.84], [0.99, 0.8]]
    assert lines["BL"] == [[0.8, 0.85]]
    records[1].options["lipschitz"] = 2  # two options now differ, so no one weight explains the points
    assert FIGURES["sweep"](tables(records)[0], View()) is None


def test_a_key_names_each_line_once_even_after_an_underscore():
    records = [record(name, curves={"loss": [2, 1], "gap": [1, 0]}) for name in ("bl", "_mine")]
    (key,) = figure("learning", records).legends
    assert [text.get_text().strip() for text in key.texts] == ["BL", "_mine"]
