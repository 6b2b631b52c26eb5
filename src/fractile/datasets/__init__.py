"""Small real data sets that come with the package."""

from importlib import resources

import pandas as pd

__all__ = ["load_ames", "load_engel"]


def load_ames() -> tuple[pd.DataFrame, pd.Series]:
    """Features and sale prices, in dollars, of 2,930 homes in Ames, Iowa, from 2006 to 2010.

    Areas are in square feet, `age` is in years at the sale, and `overall_quality` runs from 1 to
    10. One basement area and one garage area are missing.

    Source: Dean De Cock (2011), "Ames, Iowa: Alternative to the Boston Housing Data as an End of
    Semester Regression Project", Journal of Statistics Education 19(3), by way of the R package
    openintro.
    """
    homes = _read("ames.csv")
    return homes.drop(columns="price"), homes["price"]


def load_engel() -> pd.DataFrame:
    """Annual `income` and food spending (`foodexp`), in francs, of 235 Belgian households.

    Source: Ernst Engel's data, as used in Koenker and Bassett (1982), "Robust Tests for
    Heteroscedasticity Based on Regression Quantiles", Econometrica 50, by way of the R package
    quantreg.
    """
    return _read("engel.csv")


def _read(name: str) -> pd.DataFrame:
    with resources.files(__name__).joinpath(name).open("rb") as file:
        return pd.read_csv(file)
