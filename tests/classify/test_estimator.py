"""The estimator, with its own head and over learners."""

import pickle

import jax
import numpy as np
import pytest
from PIL import Image
from sklearn import config_context
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import metalearn as ml
from metalearn import InputError, data, ops
from metalearn.classify import FewShotClassifier, ImageFeatures, TextFeatures
from metalearn.classify.assessment import held_out

from ..nets.pretrained.test_resnet import tiny as tiny_resnet

IDENTITY = ml.Model(lambda key, x: {}, lambda params, x, key=None: x)


def blobs(sizes, seed, apart=0.4):
    y = np.repeat(np.arange(len(sizes)), sizes)
    centres = np.random.default_rng(0).normal(0, apart, (len(sizes), 100))
    return centres[y] + np.random.default_rng(seed).normal(size=(len(y), 100)), y


def test_it_passes_scikit_learns_checks():
    results = check_estimator(FewShotClassifier(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_the_features_units_and_constant_ones_change_nothing():
    (x, y), (pile, _) = blobs([5, 5, 5], 1), blobs([20, 20, 20], 2)

    def rescaled(rows):
        return np.column_stack([rows * np.logspace(-3, 6, 100) + 3, np.full(len(rows), 0.1)])

    plain = FewShotClassifier().fit(x, y, pile).predict_proba(pile)
    other = pickle.loads(pickle.dumps(FewShotClassifier().fit(rescaled(x), y, rescaled(pile))))
    np.testing.assert_allclose(other.predict_proba(rescaled(pile)), plain, atol=1e-3)


@pytest.mark.parametrize("sizes", [(3, 30), (1, 12)])
def test_a_small_class_is_not_drowned(sizes):
    (x, y), (pile, truth) = blobs(sizes, 1), blobs([200, 200], 2)
    ours = FewShotClassifier().fit(x, y, pile).predict(pile)
    rival = LogisticRegression(class_weight="balanced").fit(x, y).predict(pile)
    assert 0.35 < ours.mean() < 0.65
    assert balanced_accuracy_score(truth, ours) > balanced_accuracy_score(truth, rival) + 0.1


def test_on_noise_the_estimate_is_chance_and_the_probabilities_are_modest():
    draws = [FewShotClassifier().fit(*blobs([5, 5], seed, apart=0)) for seed in range(40)]
    assert np.mean([each.leave_one_out().right for each in draws]) == pytest.approx(5, abs=0.6)
    assert draws[0].predict_proba(blobs([50, 50], 99, apart=0)[0]).max(1).mean() < 0.65


def test_the_estimate_names_a_wrong_label_and_has_an_interval():
    x, y = blobs([5, 5], 1, apart=3)
    y[0] = 1
    found = FewShotClassifier().fit(x, y).leave_one_out()
    assert found.mistakes == [0]
    assert str(found) == "90% (9 of 10; 95% interval 52% to 99%; chance 60%)"
    assert FewShotClassifier().fit(x[[1, 9]], y[[1, 9]]).leave_one_out() is None


def test_each_example_is_left_out_once_and_no_class_is_emptied():
    y, masks = np.repeat([0, 1, 2], [1, 2, 45]), []

    def predict(out):
        masks.append(out)
        return np.flatnonzero(out)[:, None, None]

    rows, outputs = held_out(y, predict)
    assert rows.tolist() == outputs[:, 0, 0].tolist() == list(range(1, 48))
    assert len(masks) == 20
    assert all(set(y[~out]) == {0, 1, 2} for out in masks)


def test_an_untrained_learner_gets_standardised_features_in_cross_validation():
    x, y = blobs([6, 6, 6], 1, apart=1)
    x[:, 0] = 1e4 * np.random.default_rng(3).normal(size=18)
    classifier = FewShotClassifier(ml.ridge(IDENTITY, ops.cross_entropy, ways=3))
    names = np.array(["cat", "dog", "eel"])[y]
    assert cross_val_score(classifier, x, names, cv=2).tolist() == [1, 1]
    assert classifier.fit(x, names).sample_proba(x).shape == (1, 18, 3)
    assert classifier.leave_one_out().right == 18


def test_a_learners_probabilities_are_its_own_and_a_left_out_label_is_unseen():
    learner, (x, y) = ml.protonet(IDENTITY, ops.cross_entropy, ways=2), blobs([10, 10], 1, apart=0)
    support, key = ml.Examples(np.float32(x), y), jax.random.key(0)
    params = learner.init(key, ml.Episode(support, support))
    expected = jax.nn.softmax(learner.predict(params, learner.adapt(params, key, support)[0], x))
    classifier = FewShotClassifier(learner, params).fit(x, y)
    np.testing.assert_allclose(classifier.predict_proba(x), expected, atol=1e-4)
    assert classifier.score(x, y) > 0.9
    assert classifier.leave_one_out().right < 15
    with pytest.raises(InputError, match="Build it with ways=3"):
        classifier.fit(x, np.arange(20) % 3)


def test_a_resnet_describes_images_too(tmp_path):
    features = ImageFeatures(tiny_resnet(tmp_path, "basic"), image_size=16)
    described = features.transform(data.draw_faces(3, image_size=16).images)
    assert described.shape == (3, 16 + 16 + 8)
    assert len(np.unique(described, axis=0)) == 3
    assert features.transform([]).shape == (0, 40)


def test_images_and_texts_go_through_pipelines(tiny_backbones, tiny_roberta):
    faces = data.draw_faces(24, image_size=16)
    green = faces.values[:, faces.names.index("Green_Skin")]
    images = [
        np.where(g, 255 - image // 8, image // 8)
        for g, image in zip(green, faces.images, strict=True)
    ]
    features = ImageFeatures(tiny_backbones["dinov2"], image_size=12)
    assert cross_val_score(make_pipeline(features, FewShotClassifier()), images, green).mean() == 1
    np.testing.assert_allclose(
        features.transform(images[3:4]), features.transform(images)[3:4], atol=1e-5
    )
    palette = Image.fromarray(images[0]).convert("P")
    np.testing.assert_allclose(
        *features.transform([palette, np.asarray(palette.convert("RGB"))]), atol=1e-5
    )
    with pytest.raises(InputError, match="outside the class folders"):
        FewShotClassifier().fit(np.eye(3), ["", "cat", "dog"])
    with pytest.raises(InputError, match="uint8"):
        features.transform(faces.images / 255)
    with pytest.raises(InputError, match=r"Cannot read the image none\.png"):
        features.transform(["none.png"])

    texts = [f"{start * 4} {i}" for start in ("return x ", "the water is warm ") for i in range(4)]
    pipeline = make_pipeline(TextFeatures(tiny_roberta), FewShotClassifier())
    assert cross_val_score(pipeline, texts, [0] * 4 + [1] * 4, cv=2).mean() == 1


@pytest.mark.parametrize("learner", [None, ml.protonet(IDENTITY, ops.cross_entropy, ways=2)])
def test_a_feature_far_from_zero_counts_as_it_does_near_zero(learner):
    x, y = blobs([5, 5], 1)
    expected = FewShotClassifier(learner).fit(x, y).predict_proba(x)
    found = FewShotClassifier(learner).fit(x + 1e9, y).predict_proba(x + 1e9)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def judging(accepts):
    """A learner whose draws name class 1 if they are accepted, and otherwise class 0."""

    def adapt(params, key, support, side=None):
        accepted = accepts(side)
        return 9.0 * accepted - 4 + jax.random.uniform(key), {"accepted": accepted}

    return ml.Learner(
        None, adapt, lambda params, solution, x: solution * x / x * np.eye(2)[1:], None
    )


def test_draws_that_were_not_accepted_do_not_count():
    x, y = np.ones((4, 1)), [0, 0, 1, 1]
    classifier = FewShotClassifier(
        judging(lambda side: side[1] > 0), {}, label=[[0, 0], [0, 1]], samples=6
    )
    assert classifier.fit(x, y).draws_.tolist() == [1, 3, 5]
    assert classifier.sample_proba(x).shape == (3, 4, 2)
    assert (classifier.predict_proba(x)[:, 1] > 0.99).all()
    assert classifier.leave_one_out().mistakes == [0, 1]
    with pytest.raises(InputError, match="not finite"):
        classifier.predict([[1.0], [0.0]])
    for label in ([1, 0], np.eye(2)):
        with pytest.raises(InputError, match="accepted none of its draws"):
            classifier.set_params(label=label).fit(x, y)


def test_unlabelled_rows_are_transformed_by_a_pipeline_or_refused():
    pile, truth = load_iris(return_X_y=True)
    x, y, steps = pile[::10], truth[::10], (StandardScaler(), FewShotClassifier())
    scale = StandardScaler().fit(x).transform
    expected = FewShotClassifier().fit(scale(x), y, scale(pile)).predict_proba(scale(pile))
    with pytest.raises(InputError, match="transform_input"):
        make_pipeline(*steps).fit(x, y, fewshotclassifier__unlabelled=pile)
    alone = make_pipeline("passthrough", steps[1]).fit(x, y, fewshotclassifier__unlabelled=pile)
    np.testing.assert_allclose(alone.predict_proba(pile), expected, atol=1e-5)
    with config_context(enable_metadata_routing=True):
        for wrong in (steps, (steps[0], make_pipeline(steps[1]))):
            with pytest.raises(InputError, match="transform_input"):
                make_pipeline(*wrong).fit(x, y, unlabelled=pile)
        right = make_pipeline(*steps, transform_input=["unlabelled"]).fit(x, y, unlabelled=pile)
        np.testing.assert_allclose(right.predict_proba(pile), expected, atol=1e-6)
