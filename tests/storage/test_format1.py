"""Files saved by the first release open in every later one. Never rewrite them to pass a test."""

import contextlib
import io
import json
import os
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fractile as fr
from fractile import names
from tests.storage.kinds import FOLDER, answers
from tests.storage.test_archive import members_of, npy

pytestmark = pytest.mark.filterwarnings("ignore")
FILES = sorted(FOLDER.glob("*.fractile"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)

N_FORGERIES = int(os.environ.get("FORGERIES", 40))  # of each kind, for each file
ODD_NUMBERS = [-(2**31), -3, -1, 0, 1, 79, 60_000, 2**31 - 1]
ODD_VALUES = [None, -1, 0, 3, 10**30, 0.5, "x", True, [], [[]], {}]


def test_every_kind_has_a_file():
    assert {path.stem for path in FILES} >= {*names.MODELS, *names.SPECIAL_MODELS, *names.FITS}


@each_file
def test_it_opens_and_answers_as_it_did(path):
    assert_allclose(answers(fr.load(path)), np.loadtxt(path.with_suffix(".txt")), 1e-6, 1e-12)


def with_changed_array(members, rng):
    name = rng.choice(sorted(set(members) - {"manifest.json"}))
    array = np.load(io.BytesIO(members[name]))
    if array.size:
        array.flat[rng.integers(array.size)] = rng.choice(ODD_NUMBERS).astype(array.dtype)
    shapes = [array, array, array, np.atleast_1d(array)[1:], array[None], array.T]
    return {name: npy(shapes[rng.integers(len(shapes))])}


def with_changed_manifest(members, rng):
    manifest, places = json.loads(members["manifest.json"]), []

    def visit(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            if isinstance(node[key], dict | list):
                visit(node[key])

    visit(manifest)
    node, key = places[rng.integers(len(places))]
    node[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    return {"manifest.json": json.dumps(manifest)}


@each_file
def test_a_forged_file_is_refused_or_harms_no_kernel(path, tmp_path):
    """Run with NUMBA_BOUNDSCHECK=1 to see a stray index that does not crash."""
    members, rng, n_refused = members_of(path), np.random.default_rng(0), 0
    for change in [with_changed_array, with_changed_manifest] * N_FORGERIES:
        with zipfile.ZipFile(tmp_path / "forged", "w") as archive:
            for name, content in (members | change(members, rng)).items():
                archive.writestr(name, content)
        try:
            model = fr.load(tmp_path / "forged")
        except fr.ModelFileError:
            n_refused += 1
            continue
        try:
            answers(model)
        except Exception as error:  # nonsense that passes for a model may fail in Python
            assert str(error) != "index is out of bounds"  # numba's words  # noqa: PT017
    assert n_refused > N_FORGERIES / 4


@each_file
def test_any_flipped_bit_is_refused_or_changes_nothing(path, tmp_path):
    content, expected = path.read_bytes(), answers(fr.load(path))
    for position in np.random.default_rng(0).integers(8 * len(content), size=15):
        damaged = bytearray(content)
        damaged[position // 8] ^= 1 << position % 8
        (tmp_path / "damaged").write_bytes(damaged)
        with contextlib.suppress(fr.ModelFileError):
            assert_allclose(answers(fr.load(tmp_path / "damaged")), expected)
