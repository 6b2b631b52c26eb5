"""`fractile demo`: the Ames house prices, with and without calibration."""

from pathlib import Path

import numpy as np

from fractile import datasets, metrics
from fractile.core.files import check_output
from fractile.core.text import number, percent, table
from fractile.evaluation.evaluate import evaluate
from fractile.models.forest import ForestQuantileRegressor

_N_FOLDS = 4


def tell_story(report: Path) -> str:
    check_output(report)
    homes, prices = datasets.load_ames()
    folds = np.random.default_rng(0).permutation(len(homes)) % _N_FOLDS
    predictions = {name: np.empty((len(homes), 3)) for name in ("Textbook forest", "Calibrated")}
    for calibrate, predicted in zip((False, True), predictions.values(), strict=True):
        for fold in range(_N_FOLDS):
            model = ForestQuantileRegressor(calibrate=calibrate, random_state=fold)
            model.fit(homes[folds != fold], prices[folds != fold])
            predicted[folds == fold] = model.predict_quantiles(
                homes[folds == fold], [0.05, 0.5, 0.95]
            )

    scores = [["Asking for 90%", "Covered", "Mean width", "Of prediction", "Median's error"]]
    for name, predicted in predictions.items():
        lower, median, upper = predicted.T
        scores.append(
            [
                name,
                percent(metrics.coverage(prices, predicted[:, ::2])),
                _dollars(metrics.width(predicted[:, ::2])),
                percent(((upper - lower) / median).mean()),
                percent(np.mean(np.abs(prices - median) / prices)),
            ]
        )

    calibrated = predictions["Calibrated"]
    by_price = np.argsort(calibrated[:, 1], kind="stable")
    samples = [["Neighborhood", "Sq ft", "Age", "Predicted", "90% range", "Sold for", ""]]
    for row in by_price[len(homes) // 12 :: len(homes) // 6]:
        home, (lower, median, upper) = homes.iloc[row], calibrated[row]
        samples.append(
            [
                home.neighborhood,
                number(home.living_area),
                str(home.age),
                _dollars(median),
                f"{_dollars(lower)} to {_dollars(upper)}",
                _dollars(prices[row]),
                "inside" if lower <= prices[row] <= upper else "outside",
            ]
        )

    held, rest = (folds == fold, folds != fold)
    evaluate(model, homes[held], prices[held]).to_html(
        report, evaluate(model, homes[rest], prices[rest])
    )
    return (
        f"What will a house sell for? {len(homes):,} sales in Ames, Iowa (De Cock 2011).\n"
        "Each quarter of them is predicted by a forest fitted on the other three.\n\n"
        f"{table(scores)}\n\n"
        "Calibration corrects the levels on rows that each tree left out, so it needs\n"
        "no extra data. Six of the houses, from cheap to dear:\n\n"
        f"{table(samples)}\n\n"
        f"The report on one of those fits is in {report}.\n"
        "On your own table:  fractile fit homes.csv --target price -o homes.fractile\n"
        "                    fractile predict homes.fractile new.csv -o scored.csv"
    )


def _dollars(amount: float) -> str:
    return f"${amount:,.0f}"
