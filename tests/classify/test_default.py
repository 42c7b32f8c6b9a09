"""What only the default classifier does: none of these, names, several labels, and its file."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from metalearn import InputError
from metalearn.classify import FewShotClassifier, TextFeatures, pile
from metalearn.classify.assessment import weighted

from .test_estimator import blobs

VERSION_1 = Path(__file__).with_name("classifier_v1.msgpack")


def test_an_input_like_no_class_gets_the_none_label():
    (x, y), (rows, truth) = blobs([8, 8], 1, apart=1), blobs([20, 20], 2, apart=1)
    rows = np.r_[rows, np.random.default_rng(3).normal(0, 5, (2, 100))]
    for names, none in (([0, 1], -1), (["a", "b"], "neither"), ([0, 1], "neither")):
        classifier = FewShotClassifier(none_label=none).fit(x, np.take(names, y), rows)
        assert classifier.predict(rows).tolist() == [*np.take(names, truth).tolist(), none, none]
    assert set(classifier.set_params(none_label=None).predict(rows)) == {0, 1}


def test_near_copies_of_a_rare_class_are_of_that_class():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        centres, y = rng.normal(size=(3, 48)), np.repeat([0, 1, 2], [5, 2, 3])
        x, rows, later = (
            centres[own] + rng.normal(0, 0.02, (len(own), 48)) for own in (y, [0] * 70 + [1], y)
        )
        classifier = FewShotClassifier(none_label=-1).fit(x, y, rows)
        assert classifier.leave_one_out().right == len(y)
        assert classifier.predict(later).tolist() == y.tolist()


def test_repeated_examples_do_not_make_all_else_of_no_class():
    (x, y), (rows, truth) = blobs([1, 1], 1, apart=1), blobs([20, 20], 2, apart=1)
    classifier = FewShotClassifier(none_label=-1).fit(np.repeat(x, 3, 0), np.repeat(y, 3), rows)
    assert classifier.predict(rows).tolist() == truth.tolist()


def test_copies_and_the_order_of_a_pile_change_nothing():
    (x, y), (rows, _) = blobs([3, 3], 1), blobs([20, 20], 2)
    expected = FewShotClassifier().fit(x, y, rows).predict_proba(rows)
    crowd = np.r_[rows[::-1], x, [rows[0]] * 500]
    np.testing.assert_allclose(FewShotClassifier().fit(x, y, crowd).predict_proba(rows), expected)


def test_rows_past_the_piles_limit_are_predicted_as_well(monkeypatch):
    monkeypatch.setattr(pile, "MAX_PILE", 100)
    (x, y), (rows, truth) = blobs([5, 5], 1), blobs([300, 300], 2)
    assert len(pile.pile_sample(rows, x, 0)) == 100
    assert FewShotClassifier().fit(x, y, rows).score(rows, truth) > 0.95


def test_names_help_if_the_examples_bear_them_out_and_are_otherwise_ignored():
    (x, y), (rows, truth) = blobs([2] * 8, 1), blobs([50] * 8, 2)
    names = np.random.default_rng(0).normal(0, 0.4, (8, 100)) + 7  # The centres, all moved.
    plain = FewShotClassifier().fit(x, y)
    named = FewShotClassifier().fit(x, y, names=names)
    assert named.score(rows, truth) > plain.score(rows, truth) + 0.05
    assert named.leave_one_out().total == 16
    misnamed = FewShotClassifier().fit(x, y, names=names[::-1])
    np.testing.assert_array_equal(misnamed.predict_proba(rows), plain.predict_proba(rows))
    with pytest.raises(InputError, match="8 classes, but 7 names"):
        plain.fit(x, y, names=names[1:])


def tagged(count, seed):
    rng = np.random.default_rng(seed)
    y = np.eye(3, dtype=bool)[np.arange(count) % 3] | (rng.random((count, 3)) < 0.2)
    return y @ np.random.default_rng(0).normal(size=(3, 100)) + rng.normal(size=(count, 100)), y


def test_an_input_gets_all_of_its_labels():
    (x, y), (rows, truth) = tagged(40, 1), tagged(100, 2)
    classifier = FewShotClassifier().fit(x, y.astype(int), rows)
    found = classifier.predict(rows)
    assert (truth.sum(1) > 1).mean() > 0.25
    assert (found == truth).all(1).mean() > 0.9
    assert found.any(1).all()
    assert classifier.leave_one_out().right > 34
    with pytest.raises(InputError, match="No example has the label in column 3"):
        classifier.fit(x, np.c_[y, np.zeros(40)])


def test_the_accuracy_for_a_mix_of_classes():
    y, mistakes = np.array([0, 0, 0, 0, 1, 1, 2]), [0, 4]
    assert weighted(y, mistakes, np.ones(3))[0] == pytest.approx((3 / 4 + 1 / 2) / 2)
    mean, low, high = weighted(y, mistakes, np.array([1, 9, 5]))
    assert mean == pytest.approx(0.1 * 3 / 4 + 0.9 / 2)
    assert low < 0.15 < 0.85 < high  # It rests on little more than two examples.


@pytest.mark.parametrize("several", [False, True])
def test_a_saved_classifier_predicts_the_same(several, tmp_path):
    (x, y), (rows, _) = tagged(20, 1), tagged(30, 2)
    x, rows = (pd.DataFrame(each).add_prefix("f") for each in (x, rows))
    y = y if several else np.array(["a", "b", "c"])[y.argmax(1)]
    classifier = FewShotClassifier(none_label="?").fit(x, y, rows[:20])
    classifier.save(tmp_path / "saved")
    loaded = FewShotClassifier.load(tmp_path / "saved")
    np.testing.assert_equal(tuple(loaded.decide(rows)), tuple(classifier.decide(rows)))
    assert loaded.predict(rows).tolist() == classifier.predict(rows).tolist()
    assert (loaded.features_, loaded.leave_one_out()) == (None, classifier.leave_one_out())


def test_a_file_of_version_1_opens_and_a_damaged_one_is_refused(tmp_path):
    loaded = FewShotClassifier.load(VERSION_1)
    assert loaded.predict([[1, 9], [9, 1], [500, 500]]).tolist() == ["a", "b", "neither"]
    content = bytearray(VERSION_1.read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "damaged").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        FewShotClassifier.load(tmp_path / "damaged")


def test_an_encoder_that_has_changed_is_noticed(tiny_roberta, tmp_path):
    from safetensors.numpy import load_file, save_file

    from metalearn.classify import features

    folder = shutil.copytree(tiny_roberta, tmp_path / "encoder")
    texts = TextFeatures(folder, prefix="the ")
    FewShotClassifier().fit(texts.transform(["x", "warm"]), [0, 1]).save(tmp_path / "saved", texts)
    assert FewShotClassifier.load(tmp_path / "saved").features_.prefix == "the "
    weights = load_file(folder / "model.safetensors")
    save_file({name: -array for name, array in weights.items()}, folder / "model.safetensors")
    features._text_network.cache_clear()
    with pytest.raises(InputError, match="has changed since"):
        FewShotClassifier.load(tmp_path / "saved")
