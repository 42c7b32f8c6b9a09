"""What is timed: the sizes that both sides share, and each workload's forms."""

from typing import NamedTuple

INNER_LR = 0.01
OUTER_LR = 1e-3
TEMPERATURE = 10.0
HIDDEN = (40, 40)
CHANNELS = (64, 64, 64, 64)
INNER_STEPS = 5
"""Those of the workload that only adapts."""
FEATURES, LATENT, LABELS, HEAD_LR, KL_WEIGHT, TRIES = 64, 8, 3, 0.15, 0.014, 64
"""VMAML's, as in celeba_paper.cfg."""
CLASSES, IMAGES_PER_CLASS = 64, 20
ENCODER = "FacebookAI/roberta-base"
BACKBONE, PICTURES = "facebook/dinov2-small", (32, 112, 112, 3)
MATRICES = (512, 768, 3072)
"""The sizes m, k and n of the product that measures the machine. It is RoBERTa's largest."""


class Sizes(NamedTuple):
    """A batch of tasks. For images, `shots` and `queries` are per class."""

    tasks: int
    shots: int
    queries: int
    image: tuple[int, ...] = ()
    ways: int = 1


SIZES = {
    "sinusoid": Sizes(25, 10, 10),
    "sinusoid_1000": Sizes(1000, 10, 10),
    "omniglot": Sizes(8, 1, 5, (28, 28, 1), 5),
    "protonet": Sizes(1, 5, 15, (84, 84, 3), 5),
    "vmaml": Sizes(8, 5, 15, (84, 84, 3), 2),
}


class Form(NamedTuple):
    """One way to do a workload: `function(job, **options)` in the `module` of this package.

    The modules whose names start with "peer" run in the peers' environment.
    """

    name: str
    module: str
    function: str
    options: dict[str, bool | int | str]

    @property
    def is_peer(self) -> bool:
        return self.module.startswith("peer")


class Workload(NamedTuple):
    """Forms whose times are compared with the first one's.

    Attributes:
        title: For the table and the plot.
        forms: They take turns on the machine.
        case: The function of the module "cases" that makes the inputs that they share.
        tolerance: How far their results may be from the case's, relative to its norm.
        dtype: The type of the matrix products.
        problem: The entry of `SIZES` that it works on, if that has another name than it has.
        whole_steps: If any, each form is timed once, through its compilation and so many steps.
    """

    title: str
    forms: tuple[Form, ...]
    case: str | None = None
    tolerance: float = 2e-3
    dtype: str = "float32"
    problem: str | None = None
    whole_steps: int = 0


def _form(name: str, function: str, **options: bool | int | str) -> Form:
    module, function = function.split(".")
    return Form(name, module, function, options)


def _roberta(dtype: str, tolerance: float) -> Workload:
    forms = (
        _form("metalearn", "ours.embed", dtype=dtype),
        _form("transformers", "peer_pretrained.embed", dtype=dtype),
        _form("transformers, compiled", "peer_pretrained.embed", dtype=dtype, compiled=True),
    )
    return Workload(f"roberta-base, {dtype}", forms, "programs", tolerance, dtype)


def _inner_loop(problem: str) -> Workload:
    forms = (
        _form("metalearn", "adaptation.maml", inner_steps=INNER_STEPS),
        _form("metalearn, jit of vmap", "adaptation.maml", inner_steps=INNER_STEPS, plain=True),
        _form("autograd, batched by hand", "peer_training.adapt"),
        _form("torch.func, compiled", "peer_training.adapt", compiled=True),
    )
    return Workload(
        f"Inner loop, {SIZES[problem].tasks:,} tasks", forms, "adapted", problem=problem
    )


def _autocast(title: str, problem: str, gradient: str) -> Workload:
    forms = (
        _form("metalearn", "ours.train", dtype="bfloat16"),
        _form("PyTorch, autocast", "peer_training.autocast", gradient=gradient),
    )
    # bfloat16 changes which ReLUs and pooling windows pass a gradient.
    return Workload(f"{title}, bfloat16", forms, "episodes", 0.5, "bfloat16", problem)


WORKLOADS = {
    "matmul": Workload(
        "Matrix product",
        tuple(
            _form(f"{library}, {dtype}", function, dtype=dtype)
            for dtype in ("float32", "bfloat16")
            for library, function in (("JAX", "bare.matmul"), ("PyTorch", "peer_pretrained.matmul"))
        ),
    ),
    "sinusoid": Workload(
        "Sinusoid MAML step",
        (
            _form("metalearn", "ours.train"),
            _form("bare JAX", "bare.train"),
            _form("higher", "peer_training.eager", gradient="higher"),
            _form("TorchOpt", "peer_training.eager", gradient="torchopt"),
            _form("torch.func", "peer_training.eager", gradient="vmap"),
            _form("autograd, batched by hand", "peer_training.eager", gradient="batched"),
            _form("torch.func, compiled", "peer_training.compiled", gradient="vmap"),
        ),
        "episodes",
    ),
    "omniglot": Workload(
        "Omniglot MAML step",
        (
            _form("metalearn", "ours.train"),
            _form("metalearn, plain Linen", "ours.train", network="linen"),
            _form("metalearn, plain NNX", "ours.train", network="nnx"),
            _form("higher", "peer_training.eager", gradient="higher"),
            _form("TorchOpt", "peer_training.eager", gradient="torchopt"),
            _form("torch.func", "peer_training.eager", gradient="vmap"),
            _form("autograd, a loop over tasks", "peer_training.eager", gradient="loop"),
            _form("torch.func, a loop, compiled", "peer_training.compiled_tasks"),
        ),
        "episodes",
    ),
    "protonet": Workload(
        "Prototypical network step",
        (
            _form("metalearn", "ours.train"),
            _form("PyTorch", "peer_training.eager", gradient="protonet"),
            _form("PyTorch, compiled", "peer_training.eager", gradient="compiled_protonet"),
        ),
        "episodes",
        # PyTorch's gradient in float32 is 4e-3 from its own in float64. Ours is 2e-5 from that.
        tolerance=1e-2,
    ),
    "vmaml": Workload(
        "VMAML step",
        (
            _form("metalearn", "ours.train"),
            _form("PyTorch", "peer_training.eager", gradient="vmaml"),
            _form("PyTorch, a loop over tasks", "peer_training.eager", gradient="vmaml_loop"),
            _form("PyTorch, a loop, compiled", "peer_training.eager", gradient="compiled_vmaml"),
        ),
        "episodes",
        tolerance=1e-2,
    ),
    "adapt": _inner_loop("sinusoid"),
    "adapt_1000": _inner_loop("sinusoid_1000"),
    "whole_run": Workload(
        "Sinusoid MAML, 70,000 steps",
        (
            _form("metalearn", "ours.train"),
            _form("torch.func, compiled", "peer_training.compiled", gradient="vmap"),
        ),
        "episodes",
        problem="sinusoid",
        whole_steps=70_000,
    ),
    "omniglot_bfloat16": _autocast("Omniglot MAML step", "omniglot", "loop"),
    "protonet_bfloat16": _autocast("Prototypical network step", "protonet", "protonet"),
    "dinov2": Workload(
        "DINOv2 features",
        (
            _form("metalearn", "ours.features"),
            _form("transformers", "peer_pretrained.features"),
            _form("transformers, compiled", "peer_pretrained.features", compiled=True),
        ),
        "pictures",
    ),
    "roberta_float32": _roberta("float32", 1e-4),
    "roberta_bfloat16": _roberta("bfloat16", 5e-2),
    "rejection": Workload(
        "VMAML adaptation",
        (
            _form("without rejection", "adaptation.vmaml", method="vmaml_info_star"),
            _form("with rejection", "adaptation.vmaml", method="vmaml_info"),
            _form("with every draw rejected", "adaptation.vmaml", method="vmaml_info", worst=True),
        ),
        "trained_vmaml",
    ),
    "scaling": Workload(
        "Sinusoid MAML step, scaled",
        (
            _form("25 tasks, 10 shots, 1 inner step", "ours.scaled"),
            _form("250 tasks", "ours.scaled", tasks=250),
            _form("100 shots", "ours.scaled", shots=100),
            _form("10 inner steps", "ours.scaled", inner_steps=10),
            _form("100 inner steps", "ours.scaled", inner_steps=100),
        ),
    ),
    "inner_loop": Workload(
        "Sinusoid MAML adaptation",
        tuple(_form(f"{n} inner steps", "adaptation.maml", inner_steps=n) for n in (5, 50, 500)),
    ),
}
