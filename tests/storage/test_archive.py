import io
import json
import zipfile

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fractile as fr
from tests.helpers import forest, noisy_line


@pytest.fixture(scope="module")
def saved(ames, tmp_path_factory):
    X, y = ames
    path = tmp_path_factory.mktemp("models") / "small.fractile"
    fr.save(
        fr.TransformedQuantileRegressor(forest(3)).fit(X[:200], y[:200], X.lot_area[:200]), path
    )
    return path


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def altered(path, changes, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path.with_suffix(".altered"), "w", compression) as archive:
        for name, content in (members_of(path) | changes).items():
            archive.writestr(name, content)
    return path.with_suffix(".altered")


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(saved, tmp_path, share):
    content = saved.read_bytes()
    (tmp_path / "cut").write_bytes(content[: int(share * len(content))])
    with pytest.raises(fr.ModelFileError, match="cut short or damaged"):
        fr.load(tmp_path / "cut")


@pytest.mark.parametrize(
    "content",
    [
        npy(np.array([print])),
        npy(np.zeros(3, np.float32)),
        npy(np.zeros(9)).replace(b"(9,), }    ", b"(99999,), }"),
    ],
    ids=["pickle", "dtype", "size"],
)
def test_an_array_that_is_not_what_it_should_be_is_refused(saved, content):
    with pytest.raises(fr.ModelFileError, match="inconsistent model/targets"):
        fr.load(altered(saved, {"model/targets.npy": content}))


def test_a_file_that_could_unpack_to_any_size_is_refused(saved):
    with pytest.raises(fr.ModelFileError, match="compression"):
        fr.load(altered(saved, {}, zipfile.ZIP_DEFLATED))


def test_a_newer_format_or_unknown_class_is_named(saved):
    manifest = json.loads(members_of(saved)["manifest.json"])
    with pytest.raises(fr.ModelFileError, match=r"format 99.*Upgrade"):
        fr.load(altered(saved, {"manifest.json": json.dumps(manifest | {"format": 99})}))
    manifest["model"]["class"] = "os.system"
    with pytest.raises(fr.ModelFileError, match=r"'os\.system' model"):
        fr.load(altered(saved, {"manifest.json": json.dumps(manifest)}))


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), forest()),
        fr.TransformedQuantileRegressor(make_pipeline(StandardScaler(), forest())),
        fr.TransformedQuantileRegressor(forest(), (np.sqrt, np.square)),
    ],
)
def test_other_peoples_code_is_refused_with_a_way_out(model, tmp_path):
    X, y = noisy_line(50)
    with pytest.raises(TypeError, match=r"joblib\.dump"):
        fr.save(model.fit(X, abs(y)), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_an_unfitted_model_is_refused(tmp_path):
    with pytest.raises(NotFittedError):
        fr.save(forest(), tmp_path / "model")
