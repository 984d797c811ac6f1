"""Saving and loading: round trips, the files of each format, and damaged files."""

import json
import os
import pickle
import stat
import struct
import zlib
from dataclasses import fields, is_dataclass, replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KernelDensity

from skdensity_trees import (
    DensityClassifier,
    DensityImputer,
    DensityOutlierDetector,
    EnsembleDensity,
    RPTDensity,
    TreeMixtureDensity,
    load,
)
from skdensity_trees._circuit.networks import make_network, networks_of
from skdensity_trees._circuit.structure import make_list, make_split, make_sum
from skdensity_trees._saving import archive
from skdensity_trees._saving.archive import read_archive, write_archive
from skdensity_trees._saving.circuits import describe_circuit, restore_circuit
from skdensity_trees._saving.format2 import upgrade_encoders

from ..estimators.enumeration import voyages
from ..helpers import leaf_of, random_circuit, rows_with_contexts, with_missing

SAVED = Path(__file__).parent / "saved"
RECORDED = json.loads((SAVED / "format1.json").read_text())
RECORDED_2 = json.loads((SAVED / "format2_estimators.json").read_text())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def assert_same(a, b):
    if not isinstance(a, float):  # A NumPy float may come back as Python's.
        assert type(a) is type(b)
    if isinstance(a, BaseEstimator):
        assert_same(dict(sorted(vars(a).items())), dict(sorted(vars(b).items())))
    elif is_dataclass(a):
        for field in fields(a):
            assert_same(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, dict):
        assert_same(list(a.items()), list(b.items()))
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif isinstance(a, pd.DataFrame):
        pd.testing.assert_frame_equal(a, b, check_exact=True)
    elif isinstance(a, pl.DataFrame):
        assert a.schema == b.schema and a.equals(b)
    elif isinstance(a, pd.Index | pd.Series | pd.api.extensions.ExtensionArray | pl.Series):
        assert a.dtype == b.dtype and a.equals(b)
    elif isinstance(a, np.random.Generator):
        assert a.bit_generator.state == b.bit_generator.state
    elif sparse.issparse(a):
        assert_same(a.toarray(), b.toarray())
    elif isinstance(a, np.ndarray | float):
        np.testing.assert_array_equal(a, b, strict=True)
    else:
        assert a == b


def round_trip(estimator, path):
    estimator.save(path)
    loaded = load(path)
    assert_same(estimator, loaded)
    return loaded


def tables():
    rng = np.random.default_rng(0)
    k, x = rng.integers(3, size=60), rng.normal(size=60)
    text = np.array(["b", "a", "é"])[k]
    days = pd.date_range("2020-01-01", periods=3, tz="UTC")
    yield pd.DataFrame(
        {
            "cut": pd.cut(x, 3),
            "levels": pd.Categorical(text, ["é", "unused", "b", "a"]),
            "days": pd.Categorical(days[k]),
            "months": pd.Categorical(pd.period_range("2020-01", periods=3, freq="M")[k]),
            "nullable": pd.Series(k, dtype="Int8").mask(x > 1),
            "flag": pd.array(k > 0, "boolean"),
            "string": pd.array(text, "string"),
            "arrow": pd.array(k, "int16[pyarrow]"),
            "sparse": pd.arrays.SparseArray(k * 0.5),
            "text": text,
            "heat": x.astype(np.float32),
            "count": rng.integers(1000, size=60),
            "blank": np.nan,
        }
    )
    yield pd.DataFrame({7: k, 3: text})
    yield pd.DataFrame({("a", 1): k, ("a", 2): k > 0})
    yield pl.DataFrame(
        {"enum": pl.Series(text, dtype=pl.Enum(["é", "b", "a", "c"])), "k": k, "x": x, "t": text}
    )
    yield sparse.csr_array(np.c_[k, k > 1].astype(np.float32))
    yield sparse.csr_matrix(np.c_[k, k > 1])
    yield np.c_[text, text]
    yield np.c_[text, text].astype(np.dtypes.StringDType())
    yield np.c_[k > 0, k > 1]
    yield np.c_[k, k].astype(np.uint64) + np.uint64(2**63)
    yield [[1, "a"], [2, np.nan], [1, "b"]]


@pytest.mark.parametrize("smoothed", [True, False])
def test_every_density_comes_back_the_same(make_density, smoothed, path):
    rng = np.random.default_rng(0)
    X = with_missing(rng, rows_with_contexts(rng, 400, [3, 2, 4, 2, 3]), 0.05)
    density = make_density()
    if not smoothed and "smoothing" in density.get_params():
        density.set_params(smoothing=0)
    loaded = round_trip(density.fit(X), path)
    assert_same(density.score_samples(X), loaded.score_samples(X))
    assert_same(density.sample(20, 0), loaded.sample(20, 0))


@pytest.mark.parametrize("X", list(tables()))
def test_containers_and_dtypes_come_back(X, path):
    density = TreeMixtureDensity(strategy="chow_liu").fit(X)
    loaded = round_trip(density, path)
    assert_same(density.score_samples(X), loaded.score_samples(X))
    assert_same(density.sample(20, 0), loaded.sample(20, 0))


@pytest.mark.parametrize("strategy", ["per_class", "joint"])
def test_a_classifier_comes_back_with_one_encoder(strategy, weather, path):
    y = weather.pop("sky")
    classifier = DensityClassifier(strategy=strategy).fit(weather, y)
    loaded = round_trip(classifier, path)
    assert_same(classifier.predict_proba(weather), loaded.predict_proba(weather))
    assert_same(classifier.sample(5, 0, y="sun"), loaded.sample(5, 0, y="sun"))
    assert path.read_bytes().count(b'"north"') == 1


@pytest.mark.parametrize("estimator", [None, RPTDensity()])
def test_a_detector_comes_back_the_same(estimator, path):
    X = with_missing(np.random.default_rng(0), voyages(100), 0.1)
    detector = DensityOutlierDetector(estimator).fit(X)
    loaded = round_trip(detector, path)
    assert_same(detector.decision_function(X), loaded.decision_function(X))
    assert_same(detector.score_cells(X), loaded.score_cells(X))


def test_a_detector_opens_as_it_was_saved_and_is_checked(path):
    recorded = json.loads((SAVED / "format2_detector.json").read_text())
    margins = load(SAVED / "format2_detector.skdt").decision_function(recorded["rows"])
    assert margins == pytest.approx(recorded["margins"], rel=1e-9)
    document = read_archive(SAVED / "format2_detector.skdt")
    record = document["estimator"]
    for name in ("folds", "by_column", "by_pair", "by_share", "entropies"):
        right = record[name]
        wrongs = right[:-1], [] if name == "folds" else right * np.nan
        for record[name] in wrongs:
            write_archive(path, document)
            with pytest.raises(ValueError, match="is damaged"):
                load(path)
        record[name] = right


def test_an_imputer_comes_back_with_its_output(path):
    X = np.array([[0, 0], [1, 1], [1, np.nan]] * 9)
    imputer = DensityImputer(RPTDensity(), method="sample").set_output(transform="pandas").fit(X)
    imputer.transform(X)
    loaded = round_trip(imputer, path)
    assert_same(imputer.transform(X), loaded.transform(X))


def test_a_warm_start_goes_on_after_loading(weather, path):
    ensemble = EnsembleDensity(n_estimators=3, warm_start=True, random_state=0).fit(weather)
    loaded = round_trip(ensemble, path)
    assert_same(*(each.set_params(n_estimators=5).fit(weather) for each in (ensemble, loaded)))


def test_parameters_keep_their_types(weather, path):
    categories = {
        0: np.array(["a", "b"]),
        (1, "x"): [np.float32(0.1), np.str_(""), np.nan, None, Decimal("1.5"), {2**70}],
        "1": (range(3), np.array([None, "a"]), np.eye(2).T, pl.Series("p", [1])),
        None: [pd.Series(["a"]), pd.array([1, None]), pd.Categorical(["a"]), RPTDensity(0.5)],
    }
    round_trip(
        RPTDensity(max_parents=np.int8(2)).fit(weather).set_params(categories=categories), path
    )


@pytest.mark.parametrize("bits", ["PCG64", "MT19937", "Philox", "SFC64"])
@pytest.mark.parametrize("kind", [np.random.Generator, np.random.RandomState])
def test_a_generator_goes_on_where_it_was(kind, bits, weather, path):
    seed = kind(getattr(np.random, bits)(0))
    seed.normal()
    RPTDensity(random_state=seed).fit(weather).save(path)
    loaded = load(path).random_state
    assert_same(seed.normal(size=3), loaded.normal(size=3))
    if kind is np.random.Generator:
        assert seed.spawn(1)[0].random() == loaded.spawn(1)[0].random()


def test_columns_go_on_sharing_codecs(path):
    RPTDensity(max_parents=0, max_depth=0).fit(np.tile(np.eye(4), 75)).save(path)
    assert len(set(load(path)._encoder.codecs)) == 1


@pytest.mark.parametrize("name", RECORDED["scores"])
def test_files_of_format_1_give_the_recorded_scores(name):
    loaded = load(SAVED / f"format1_{name}.skdt")
    X = pd.DataFrame(RECORDED["rows"], columns=RECORDED["columns"])
    loaded = getattr(loaded, "estimator_", loaded)
    scores = loaded.predict_log_proba(X) if "classifier" in name else loaded.score_samples(X)
    np.testing.assert_allclose(scores, RECORDED["scores"][name], rtol=1e-9)


def test_file_of_format_1_scores_odd_numbers_as_it_did(path):
    recorded = json.loads((SAVED / "format1_numbers.json").read_text())
    loaded = load(SAVED / "format1_numbers.skdt")
    for density in (loaded, round_trip(loaded, path)):
        scores = density.score_samples(np.array(recorded["rows"], float))
        np.testing.assert_allclose(scores, recorded["scores"], rtol=1e-12)
        assert density.column_kinds_ == recorded["kinds"]
        drawn = density.sample(2000, 0)
        assert not (drawn[:, :3] % 0.5).any() and drawn.min() >= 0
        assert np.mean(drawn[:, 3] == 0) == pytest.approx(
            np.exp(density.score([[None] * 3 + [0]])), abs=0.03
        )


def test_file_of_format_2_gives_the_recorded_scores():
    recorded = json.loads((SAVED / "format2.json").read_text())
    X = pd.DataFrame(recorded["rows"], columns=recorded["columns"])
    loaded = load(SAVED / "format2_ensemble.skdt")
    np.testing.assert_allclose(loaded.score_samples(X), recorded["scores"], rtol=1e-9)
    assert loaded.column_kinds_ == recorded["kinds"]


@pytest.mark.parametrize("name", RECORDED_2["answers"])
def test_each_estimator_of_format_2_gives_the_recorded_answers(name, path):
    X = pd.DataFrame(RECORDED_2["rows"], columns=RECORDED_2["columns"])
    for loaded in (first := load(SAVED / f"format2_{name}.skdt"), round_trip(first, path)):
        density = loaded.estimator_ if name == "imputer" else loaded
        answers = loaded.predict_log_proba(X) if "classifier" in name else density.score_samples(X)
        np.testing.assert_allclose(answers, RECORDED_2["answers"][name], rtol=1e-9)
        if name == "imputer":
            assert loaded.method == "sample" and loaded.transform(X).notna().all(axis=None)


@pytest.mark.filterwarnings("ignore:.*ISO 8601")
def test_file_of_format_3_gives_the_recorded_scores():
    recorded = json.loads((SAVED / "format3.json").read_text())
    loaded = load(SAVED / "format3_mixture.skdt")
    scores = loaded.score_samples(pd.DataFrame(recorded["rows"], columns=recorded["columns"]))
    np.testing.assert_allclose(scores, recorded["scores"], rtol=1e-9)
    assert loaded.effective_sample_size_ == recorded["effective_sample_size"]
    assert loaded.weight_type == "sampling" and loaded.smoothing_ is None


def test_files_of_earlier_formats_gain_their_effective_sample_size(path):
    density = RPTDensity().fit(np.eye(3)[[0, 1, 2] * 7 + [0]])
    density.save(path)
    document = read_archive(path)
    del document["columns"]["effective_sample_size"]
    upgrade_encoders(document)
    assert document["columns"]["effective_sample_size"] == pytest.approx(22)
    assert load(SAVED / "format2_detector.skdt").weight_type == "auto"


def test_what_cannot_be_saved_writes_nothing(path):
    X = np.eye(4)
    with pytest.raises(NotFittedError):
        RPTDensity().save(path)
    with pytest.raises(TypeError, match="built on KernelDensity"):
        DensityClassifier(KernelDensity()).fit(X, [0, 0, 1, 1]).save(path)
    with pytest.raises(TypeError, match="cannot be saved"):
        RPTDensity().fit(X).set_params(categories=object()).save(path)
    assert not list(path.parent.iterdir())


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fail(_):
        raise OSError("The disk is full.")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="full"):
        RPTDensity().fit(np.eye(2)).save(path)
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.parametrize("exists", [True, False])
def test_save_follows_a_link(exists, path):
    target = path.parent / "releases" / "first"
    target.parent.mkdir()
    if exists:
        target.touch(0o600)
    path.symlink_to("releases/first")
    RPTDensity().fit(np.eye(2)).save(path)
    assert path.is_symlink() and list(target.parent.iterdir()) == [target]
    assert load(target).n_features_in_ == 2
    if exists:
        assert stat.S_IMODE(target.stat().st_mode) == 0o600


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda path: os.mkfifo(path), OSError, "Not a regular file"),
        (Path.mkdir, IsADirectoryError, "Not a regular file"),
        (lambda path: path.touch(0o444), PermissionError, "read-only"),
    ],
)
def test_save_replaces_only_a_writable_file(make, error, message, linked, path):
    target = path.with_name("target") if linked else path
    make(target)
    if linked:
        path.symlink_to(target)
    before = target.stat()
    with pytest.raises(error, match=message) as caught:
        RPTDensity().fit(np.eye(2)).save(path)
    assert caught.value.filename == str(path)
    assert target.stat() == before and set(path.parent.iterdir()) == {path, target}


def test_a_missing_folder_is_reported_under_the_given_path(path):
    with pytest.raises(FileNotFoundError) as caught:
        RPTDensity().fit(np.eye(2)).save(path / "model")
    assert caught.value.filename == str(path / "model") and ".tmp" not in str(caught.value)


def test_cut_or_altered_bytes_are_refused(path):
    whole = (SAVED / "format1_rpt.skdt").read_bytes()
    for place in [*range(30), *range(30, len(whole), 61), len(whole) - 1]:
        altered = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (whole[:place], altered):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"is damaged|not a file saved|Upgrade"):
                load(path)


def file_of(document, version=1):
    text = json.dumps(document).encode()
    body = b"skdensity_trees\n" + struct.pack("<IQ", version, len(text)) + text
    return body + struct.pack("<I", zlib.crc32(body))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps([1]), "not a file saved by skdensity_trees"),
        (file_of({}, 4), "format 4.*Upgrade"),
        (file_of({}), "'columns' is missing"),
        (file_of({}) + b"x", "longer"),
        (file_of({"$array": "<f8", "shape": [2**50]}), "more data than it holds"),
        (file_of({"$array": "<f8", "shape": [-1]}), "bad shape"),
        (file_of({"$array": "|O", "shape": [0]}), "forbidden dtype"),
    ],
)
def test_foreign_files_are_refused(content, message, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load(path)


@pytest.mark.parametrize("part", ["model", "columns"])
@pytest.mark.parametrize("version", [1, 2])
def test_every_array_is_checked(part, version, path, monkeypatch):
    with monkeypatch.context() as patch:  # To see the document as it lies in the file.
        patch.setattr(archive, "upgrade_codecs", lambda groups: groups)
        document = read_archive(SAVED / f"format{version}_ensemble.skdt")
    monkeypatch.setattr(archive, "FORMAT_VERSION", version)
    columns = document["columns"]
    records = [columns, *columns["codecs"]] if part == "columns" else [document["estimator"][part]]
    records[0].pop("factor_hosts", None)  # It is worked out again.
    for record in records:
        for name, array in list(record.items()):
            if not isinstance(array, np.ndarray) or not array.size:
                continue
            variants = [array[:-1], array[None], array.astype("U3")]
            if array.dtype.kind != "b" and name not in ("labels", "categories", "repeated"):
                for value in {"f": [np.nan], "i": [-2, 127], "u": [255]}[array.dtype.kind]:
                    variants.append(array.copy())
                    variants[-1][-1] = value
            for record[name] in variants:
                write_archive(path, document)
                with pytest.raises(ValueError, match="is damaged"):
                    load(path)
            record[name] = array


def test_gaussian_factors_open_as_they_were_saved():
    recorded = json.loads((SAVED / "format2_gaussians.json").read_text())
    scores = load(SAVED / "format2_gaussians.skdt").score_samples(np.array(recorded["rows"], float))
    assert scores == pytest.approx(recorded["scores"], rel=1e-9)


def test_a_committee_opens_as_it_was_saved(path):
    recorded = json.loads((SAVED / "format2_classifier.json").read_text())
    X = pd.DataFrame(recorded["rows"], columns=recorded["columns"])
    loaded = round_trip(load(SAVED / "format2_classifier.skdt"), path)
    np.testing.assert_allclose(loaded.predict_log_proba(X), recorded["scores"], rtol=1e-7)
    assert loaded.expert_weights_ == pytest.approx(recorded["expert_weights"])


def test_every_field_of_a_committee_is_checked(path):
    document = read_archive(SAVED / "format2_classifier.skdt")
    committee = document["estimator"]
    for record in (committee, *committee["experts"]):
        for name, right in list(record.items()):
            variants = [-1.0] if isinstance(right, float) else []
            if isinstance(right, np.ndarray) and name != "classes":
                variants = [right[:-1], right[None], right.astype("U3")]
                # Any byte is a rank, and any number an edge.
                if right.dtype != np.uint8 and name != "edges":
                    wrongs = [np.nan] if right.dtype.kind == "f" else [-3, 10**6]
                    variants += [
                        np.append(wrong, right[1:]).astype(right.dtype) for wrong in wrongs
                    ]
            for record[name] in variants:
                write_archive(path, document)
                with pytest.raises(ValueError, match="is damaged"):
                    load(path)
            record[name] = right


def test_every_array_of_a_gaussian_factor_is_checked(path):
    document = read_archive(SAVED / "format2_gaussians.skdt")
    record = document["estimator"]["model"]["gaussian_leaves"][0]
    for name, array in list(record.items()):
        variants = [None]
        if isinstance(array, np.ndarray):
            assert array.size
            variants = [array[:-1], array[None], array.astype("U3")]
            for value in {"f": [np.nan], "i": [-2, 127], "b": []}[array.dtype.kind]:
                variants.append(array.copy())
                variants[-1][-1] = value
        if name in ("knots", "images", "columns", "family_places"):
            variants.append(np.roll(array, 1) if name != "columns" else array - 1)
        for record[name] in variants:
            write_archive(path, document)
            with pytest.raises(ValueError, match="is damaged"):
                load(path)
        record[name] = array


@pytest.mark.parametrize(
    ("name", "part", "change", "message"),
    [
        ("rpt", "estimator", {"class": "KernelDensity"}, "unknown estimator"),
        ("rpt", "estimator", {"parameters": {"delta": ["module", "x"]}}, "unknown kind"),
        ("rpt", "columns", {"container": "coo_array"}, "container"),
        ("rpt", "columns", {"column_names": ["list", "a"]}, "column_names"),
        ("ensemble", "estimator", {"member_kinds": []}, "member_kinds"),
        ("classifier", "estimator", {"joint": True}, "do not match"),
        ("classifier", "estimator", {"temperature": 0.0}, "temperature"),
    ],
)
def test_inconsistent_documents_are_refused(name, part, change, message, path):
    document = read_archive(SAVED / f"format1_{name}.skdt")
    document[part].update(change)
    write_archive(path, document)
    with pytest.raises(ValueError, match=message):
        load(path)


def test_a_model_of_another_form_is_refused(path):
    document = read_archive(SAVED / "format1_ensemble.skdt")
    mixture = read_archive(SAVED / "format1_mixture.skdt")["estimator"]
    document["estimator"] = mixture | {"model": document["estimator"]["model"]}
    write_archive(path, document)
    with pytest.raises(ValueError, match="does not suit a TreeMixtureDensity"):
        load(path)


def places_in(node):
    """Every (holder, key) in a document. Parameters are the user's, and are checked on use."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        if key not in ("parameters", "model"):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places_in(node[key])


def typed_tables():
    text, prices = ["a", "b", None], [Decimal("1.50"), None, Decimal("2.25")]
    frame = pd.DataFrame(
        {
            ("x", 1): pd.Categorical(text),
            ("x", 2): pd.array(text, "string"),
            ("y", 1): pd.cut([1, 2, np.nan], 2),
            ("y", 2): pd.arrays.SparseArray([0, 1, np.nan]),
        }
    )
    yield frame.rename_axis(columns=["letter", None])
    dtypes = {"e": pl.Enum(["b", "a"]), "d": pl.Decimal(5, 2)}
    yield pl.DataFrame({"e": text, "d": prices}, dtypes)
    fields = [("c", pa.dictionary(pa.int8(), pa.string())), ("d", pa.decimal128(5, 2))]
    schema = pa.schema([*fields, pa.field("n", pa.int8(), nullable=False)])
    yield pa.table({"c": text, "d": prices, "n": [1, 2, 3]}, schema)
    yield np.array([text], np.dtypes.StringDType(na_object=None)).T
    days = np.datetime64("2020-01-01") + np.arange(30)
    yield pl.DataFrame({"id": [f"key {k}" for k in range(30)], "day": days, "x": np.arange(30) / 7})


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("X", list(typed_tables()))
def test_a_field_of_the_wrong_type_is_refused_or_does_no_harm(X, path):
    imputer = DensityImputer(TreeMixtureDensity(strategy="chow_liu"), method="sample").fit(X)
    imputer.transform(X)
    imputer.save(path)
    document = read_archive(path)
    for holder, key in places_in(document):
        right = holder[key]
        for wrong in (None, True, -1, "x", [], ["list"], {}):
            if type(wrong) is type(right):
                continue
            holder[key] = wrong
            write_archive(path, document)
            try:
                loaded = load(path)
            except ValueError as error:
                assert "is damaged" in str(error)
            else:
                drawn = loaded.estimator_.sample(3, 0)
                assert loaded.transform(drawn).shape == (3, X.shape[1])
        holder[key] = right


def test_null_levels_are_refused(path):
    document = read_archive(SAVED / "format1_imputer.skdt")
    document["columns"]["dtypes"][0]["levels"] = None
    write_archive(path, document)
    with pytest.raises(ValueError, match="is damaged: a dtype has None"):
        load(path)


def test_an_arrow_model_opens_with_the_dtypes_of_narwhals(path):
    RPTDensity().fit(pa.table({"c": ["a"], "s": ["b"], "n": [3], "blank": [None]})).save(path)
    document = read_archive(path)
    document["columns"]["dtypes"] = [
        {"library": "narwhals", "name": name, "arguments": ["list"]}
        for name in ("Categorical", "String", "Int8", "Unknown")
    ]
    document["columns"]["dtype_of_column"] = np.arange(4)
    write_archive(path, document)
    drawn = load(path).sample(1, 0)
    assert drawn.to_pylist() == [{"c": "a", "s": "b", "n": 3, "blank": None}]
    assert pa.types.is_dictionary(drawn["c"].type) and drawn["n"].type == pa.int8()


def test_random_circuits_pass_the_checks():
    for seed in range(200):
        model = random_circuit(np.random.default_rng(seed)).circuit
        assert_same(model, restore_circuit(describe_circuit(model), model.n_states, set()))


def unsound_models():
    def leaf(*families):
        halves = [np.full(2 ** len(family), 0.5) for family in families]
        return leaf_of(np.full(3, 2), families, halves)

    whole, even = leaf([0], [1], [2]), np.ones(2)
    yield leaf([0], [1]), "not covered"
    yield leaf([0], [1], [1]), "twice"
    yield make_list([leaf([0]), make_sum([leaf([1], [2]), leaf([1], [0])], even)]), "twice"
    yield make_sum([whole, leaf([0])], even), "different columns"
    yield leaf([0], [1], [0, 0, 2]), "repeated"
    yield leaf([1, 0], [1], [2]), "before its child"
    yield (
        make_network(networks_of(whole).tables._replace(table_start=np.array([0, 1, 4, 6]))),
        "size of its family",
    )
    yield make_network(networks_of(whole).tables._replace(log_tables=np.zeros(6))), "not normalised"
    split = make_split([whole, whole], even, 0, np.arange(2))
    yield replace(split, nodes=split.nodes._replace(gate=np.array([-1, 0, 1]))), "Splits"
    yield replace(split, nodes=split.nodes._replace(admits=np.ones((3, 2), bool))), "two branches"
    nested = make_list([make_list([leaf([0]), leaf([1])]), leaf([2])])
    yield (
        replace(nested, nodes=nested.nodes._replace(parent=np.array([-1, 0, 1, 0, 1]))),
        "depth-first",
    )


@pytest.mark.parametrize(("model", "message"), list(unsound_models()))
def test_unsound_structures_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        restore_circuit(describe_circuit(model), model.n_states, set())
