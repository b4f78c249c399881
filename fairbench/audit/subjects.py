"""What an audit looks at: some rows, and a way to get a model's decisions for them and for changed copies of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from fairbench.data.counterparts import Changes, changed
from fairbench.data.encoding import Encoder
from fairbench.data.schema import Schema
from fairbench.engine.network import Network
from fairbench.engine.predictor import Predictor, decide_rows

_ROWS_A_CALL = 100_000

# Decisions [counterparts, rows] for coded values [counterparts, attributes].
Sweep = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Dense:
    """A plain ReLU network over `encoder`'s inputs: weights [in, out] and biases [out], in float64."""

    encoder: Encoder
    layers: list[tuple[np.ndarray, np.ndarray]]


class Subject(ABC):
    """`coded` [rows, columns] are the rows under audit. `dense` is the model's structure, where a proof can use it."""

    coded: np.ndarray
    dense: Dense | None = None

    @abstractmethod
    def decide(self, rows: np.ndarray, changes: Changes) -> np.ndarray:
        """The class of each of `rows` (positions, which may repeat) with `changes` made, as `predict` would give it."""

    def own(self) -> np.ndarray:
        return self.decide(np.arange(len(self.coded)), {})

    def sweeper(self, positions: Sequence[int], changes: Changes) -> Sweep:
        """A function that sets the columns at `positions` to the same values in every row, after `changes`."""
        rows = np.arange(len(self.coded))

        def sweep(values: np.ndarray) -> np.ndarray:
            parts = []
            for block in np.array_split(values, min(len(values), -(-len(values) * len(rows) // _ROWS_A_CALL))):
                shared = {position: np.tile(cells, len(block)) for position, cells in changes.items()}
                varied = dict(zip(positions, np.repeat(block, len(rows), axis=0).T, strict=True))
                parts.append(self.decide(np.tile(rows, len(block)), shared | varied).reshape(len(block), -1))
            return np.concatenate(parts).astype(np.int8)

        return sweep


class OwnModel(Subject):
    """One run of a model that fairbench trained."""

    def __init__(self, coded: np.ndarray, encoder: Encoder, predictor: Predictor, device: torch.device) -> None:
        self.coded, self.encoder, self.predictor, self.device = coded, encoder, predictor.to(device), device
        if isinstance(predictor, Network):
            layers = [tuple(part[0].double().cpu().numpy() for part in layer) for layer in predictor.layers()]
            self.dense = Dense(encoder, [(weight, bias[0]) for weight, bias in layers])

    def decide(self, rows: np.ndarray, changes: Changes) -> np.ndarray:
        return decide_rows(self.predictor, self.encoder, changed(self.coded[rows], changes), self.device)

    def own(self) -> np.ndarray:
        # By the same float32 arithmetic as the sweeps, so that a near tie cannot look like bias.
        return self.sweeper((), {})(np.zeros((1, 0)))[0].astype(np.int64)

    def sweeper(self, positions: Sequence[int], changes: Changes) -> Sweep:
        slots = torch.from_numpy(self.encoder.slots(positions)).to(self.device)
        base = (
            torch.from_numpy(self.encoder.encode(changed(self.coded, changes))).to(self.device).index_fill_(1, slots, 0)
        )

        def sweep(values: np.ndarray) -> np.ndarray:
            shifts = torch.from_numpy(self.encoder.encode(values, positions)).to(self.device)
            with torch.no_grad():
                return self.predictor.sweep(base, shifts, slots).cpu().numpy()

        return sweep


class OutsideModel(Subject):
    """Someone else's model: `classify` maps a table like `frame` to class positions."""

    def __init__(
        self,
        coded: np.ndarray,
        schema: Schema,
        frame: pd.DataFrame,
        classify: Callable[[pd.DataFrame], np.ndarray],
        dense: Dense | None = None,
    ) -> None:
        self.coded, self.schema, self.frame, self.classify, self.dense = coded, schema, frame, classify, dense

    def decide(self, rows: np.ndarray, changes: Changes) -> np.ndarray:
        table = self.frame.take(rows).reset_index(drop=True)
        for position, values in changes.items():
            if (name := self.schema.names[position]) in table.columns:
                table[name] = self._cells(position, values)
        return self.classify(table)

    def _cells(self, position: int, values: np.ndarray) -> pd.Series:
        """Coded values, spelt and typed as the model sees them in the table's own rows."""
        column, known = self.schema.columns[position], self.coded[:, position]
        original = self.frame[column.name]
        if column.kind != "category":
            cells = column.decode(values)
            fits = original.dtype.kind in "fM" or (original.dtype.kind in "iu" and cells.dtype.kind == "i")
            return cells.astype(original.dtype) if fits else cells
        # The commonest spelling of each category stands for it.
        spellings = pd.DataFrame({"code": known, "cell": original.array}).value_counts().reset_index()
        spelt = spellings.drop_duplicates("code").set_index("code")["cell"]
        cells = spelt.reindex(values).reset_index(drop=True)
        if cells.isna().any():
            stated = column.decode(values)
            stated = pd.to_numeric(stated) if original.dtype.kind in "iuf" else stated
            return cells.astype(object).fillna(stated).infer_objects()
        return cells.astype(original.dtype)
