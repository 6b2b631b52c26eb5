"""What `ivquantreg` returns."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from fractile.core.arrays import Floats, require
from fractile.core.schema import list_some
from fractile.regression.hypotheses import HypothesisTest
from fractile.regression.instruments.robust import score_statistic
from fractile.regression.instruments.system import System
from fractile.regression.linear_fit import NEEDS_ROWS, FormulaFit
from fractile.regression.summary import show


@dataclass(eq=False, repr=False, kw_only=True)
class InstrumentedFit(FormulaFit):
    """Its predictions are the quantiles that would follow if the endogenous terms were set."""

    _title: ClassVar[str] = "Instrumental-variable quantile regression"

    method: str
    endogenous: tuple[str, ...]
    n_instruments: int
    strength: Floats  # (n_endogenous, 3), as in `first_stage`
    profiles: Floats  # (n_levels, 2, n): trial effects and their statistics, for one term
    pieces: Floats  # (n, 3): a level, and the ends of one piece of its robust set
    system: System | None = field(default=None, init=False)  # which a model file does not hold

    def first_stage(self) -> pd.DataFrame:
        """How strongly the instruments move each endogenous term. An F below 10 is weak."""
        index = pd.Index(self.endogenous, name="term")
        return pd.DataFrame(self.strength, index, ["f_statistic", "p_value", "partial_r2"])

    def robust_sets(self) -> pd.DataFrame:
        """Confidence sets for the endogenous term's effect that hold even for weak instruments.

        A level has a row for each piece of its set. An end may be infinite. A set is empty, with
        NaN ends, when the instruments disagree with each other.
        """
        if len(self.endogenous) > 1:
            raise ValueError("Sets are for one endogenous term. For several, use robust_test.")
        return pd.DataFrame(self.pieces, columns=["quantile", "conf_low", "conf_high"])

    def robust_test(self, effects: ArrayLike = 0, quantile: float | None = None) -> HypothesisTest:
        """Test that the endogenous terms have these effects. It holds even for weak instruments."""
        if self.system is None:
            raise ValueError(NEEDS_ROWS)
        values, level = np.asarray(effects, np.float64), self.quantiles[self._position(quantile)]
        if values.shape not in ((), (len(self.endogenous),)) or not np.isfinite(values).all():
            raise ValueError(f"effects needs a number for each of {list_some(self.endogenous)}.")
        values = np.broadcast_to(values, len(self.endogenous))
        statistic, df = score_statistic(self.system, level, values), self.n_instruments
        stated = ", ".join(f"{t} = {v:g}" for t, v in zip(self.endogenous, values, strict=True))
        p_value = float(chdtrc(df, statistic))
        return HypothesisTest(
            f"{stated} at level {level:g}", statistic, f"chi-square({df})", df, p_value
        )

    def _caption(self, k: int) -> str:
        return f"{self.method} method"

    def _more_tables(self) -> dict[str, list[list[str]]]:
        rows = [
            [term, show(f, ".1f"), show(p, ".3f"), show(r2, ".4f")]
            for term, (f, p, r2) in zip(self.endogenous, self.strength, strict=True)
        ]
        tables = {"First stage": [["Term", "F", "p", "Partial R2"], *rows]}
        if len(self.pieces):
            caption = f"Weak-instrument-robust {self.confidence:.0%} sets for {self.endogenous[0]}"
            ends = [[f"{level:g}", show(low), show(high)] for level, low, high in self.pieces]
            tables[caption] = [["Quantile", "From", "To"], *ends]
        return tables

    def _validate_state(self) -> None:
        super()._validate_state()
        require(self.strength.shape == (len(self.endogenous), 3), "first stage")
        require(self.pieces.shape[1:] == (3,) and self.profiles.ndim == 3, "robust sets")
