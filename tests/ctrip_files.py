"""Generated files in the two layouts of the Ctrip data. The values are made up."""

from pathlib import Path

import numpy as np
import pandas as pd

FEATURES = ["orderdate", "hotelid", "basicroomid", "roomid", "star", "price_deduct"]
HABITS = [
    "user_confirmtime",
    "user_avgadvanceddate",
    "user_avgstar",
    "user_avggoldstar",
    "user_avgrecommendlevel",
    "user_avgroomnum",
]
LABEL = "roomservice_3"
SERVICE_LIMITS = {f"roomservice_{number}": limit for number, limit in enumerate([2, 2, 4, 5, 2, 3, 2, 6], start=1)}
COMPLETE_COLUMNS = [
    *["orderid", "uid", "orderdate", "hotelid", "basicroomid", "roomid", "orderlabel", "star", "rank"],
    *["returnvalue", "price_deduct", "basic_minarea", "basic_maxarea"],
    *SERVICE_LIMITS,
    *[f"roomtag_{number}" for number in range(1, 7)],
    *HABITS,
    *[f"ordertype_{number}_ratio" for number in range(1, 12)],
    *["user_avgdealpriceholiday", "user_avgdealpriceworkday", "user_avgdealprice", "user_avgpromotion"],
    "user_avgprice_star",
]
COLUMNS = [*COMPLETE_COLUMNS, *[f"unused_{number}" for number in range(len(COMPLETE_COLUMNS), 157)]]


def study_table(rows: int = 400, seed: int = 0) -> pd.DataFrame:
    """Clean rows. The label's four equal classes follow the room's price and stars, and two of the habits."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "orderdate": random.integers(14, 28, rows),
            "hotelid": random.integers(1, 200_000, rows),
            "basicroomid": random.integers(1, 500_000, rows),
            "roomid": random.integers(1, 9_000_000, rows),
            "star": random.choice([5, 7, 9, 11], rows),
            "price_deduct": random.integers(200, 3000, rows),
        }
        | {habit: random.uniform(1, 10, rows).round(4) for habit in HABITS}
    )
    standard = (table - table.mean()) / table.std()
    weights = pd.Series({"price_deduct": 1.0, "star": 0.7, "user_avgstar": 0.5, "user_confirmtime": -0.3})
    score = standard[weights.index] @ weights + random.normal(0, 0.1, rows)
    return table.assign(**{LABEL: pd.qcut(score, 4, labels=False)})


def write_competition(folder: Path, rows: int = 400, seed: int = 0) -> pd.DataFrame:
    """Write competition_train.txt and competition_test.txt, and return the `rows` rows that the study keeps.

    Each file also has rows to be filtered out: one for a NULL in each column, and one for each service's limit.
    """
    table = study_table(rows, seed)
    for name, part in _halves(table).items():
        lines = [_competition_row(number, row) for number, row in enumerate(part.to_dict("records"))]
        header = [column for column in COLUMNS if name == "train" or column != "orderlabel"]
        faults = [{column: "NULL"} for column in COMPLETE_COLUMNS if column in header]
        faults += [{service: limit} for service, limit in SERVICE_LIMITS.items()]
        lines[1:1] = [lines[0] | fault for fault in faults]
        cells = [header, *([str(line[column]) for column in header] for line in lines)]
        _write(folder / f"competition_{name}.txt", "".join("\t".join(row) + "\n" for row in cells))
    return table


def write_encoded(folder: Path, rows: int = 400, seed: int = 0) -> pd.DataFrame:
    """Write encode_train.txt and encode_test.txt, and return their `rows` rows."""
    table = study_table(rows, seed)
    for name, part in _halves(table).items():
        lines = [[*row[:12], 1.0, 0.0, row[12], 4.0, 1.0, 2.0, 0.0] for row in part.to_numpy(dtype=float).tolist()]
        _write(folder / f"encode_{name}.txt", "".join(",".join(map(str, line)) + "\n" for line in lines))
    return table


def _halves(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    cut = len(table) * 3 // 4
    return {"train": table[:cut], "test": table[cut:]}


def _competition_row(number: int, row: dict[str, float]) -> dict[str, object]:
    return (
        dict.fromkeys(COLUMNS, "NULL")
        | dict.fromkeys(COMPLETE_COLUMNS, 0)
        | {service: number % limit for service, limit in SERVICE_LIMITS.items()}
        | row
        | {
            "orderid": f"ORDER_{number}",
            "uid": f"USER_{number}",
            "orderdate": f"2013-04-{row['orderdate']}",
            "hotelid": f"HOTEL_{row['hotelid']}",
            "basicroomid": f"BASIC_{row['basicroomid']}",
            "roomid": f"ROOM_{row['roomid']}",
        }
    )


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
