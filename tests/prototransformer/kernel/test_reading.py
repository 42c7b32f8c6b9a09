"""What the kernel model reads: programs with no encoder, and whole projects."""

import shutil

import numpy as np
import pytest

from metalearn import InputError, data, prototransformer as pt
from metalearn.prototransformer.kernel.patterns import VIEWS

OPTION = data.Option("o", "Divides by floor", "Item")


def question_of(texts, language):
    work = (data.Submission(str(i), str(i), text) for i, text in enumerate(texts))
    return data.Question("q", "", "Write it.", language, (OPTION,), tuple(work))


def test_programs_need_no_weights_unless_they_are_embedded(tiny_roberta, tmp_path):
    folder = shutil.copytree(tiny_roberta, tmp_path / "encoder")
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"no model\.safetensors"):
        pt.new_detector(pt.KernelSettings(folder))
    pt.save_detector(tmp_path, pt.new_detector(pt.KernelSettings(folder, embed_programs=False)))
    detector = pt.load_detector(tmp_path, cache_dir=tmp_path / "cache")
    texts = [f"y = x {operator} {i}" for i in range(4) for operator in ("/", "//")]
    task = data.RubricTask(OPTION, np.array([1, 3, 5]), np.array([0, 2, 4]), np.array([6, 7]))
    ((no, yes),) = detector.score(question_of(texts, "python"), [task])
    assert no < 0.5 < yes
    with pytest.raises(InputError, match=r"no model\.safetensors"):
        detector.score(question_of(texts, "english"), [task])


def test_a_fault_at_the_end_of_a_project_is_read(tiny_roberta):
    module = "# part{0}.py\ndef part{0}(x):\n    # {1}\n    return x + {0}\n"
    start = "".join(module.format(i, "z" * 5200) for i in range(20))
    endings = "def last(y):\n    return y\n", "def last(y):\n    return unknown\n"
    texts = [f"{start}n = {i}\n{ending}" for i in range(2) for ending in endings]
    assert len(texts[0]) > 100_000
    detector = pt.new_detector(pt.KernelSettings(tiny_roberta, embed_programs=False))
    joint = detector.model.joint_model(detector.params, question_of(texts, "python"))
    assert joint.features.views[:, VIEWS.index("health")].any()
    no, yes = joint.fit(np.arange(2), np.array([[0], [1]]))[0](np.array([2, 3]))[:, 0]
    assert no < 0 < yes
