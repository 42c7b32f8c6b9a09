#!/usr/bin/env python3
"""N-way K-shot classification on Omniglot, or on any folder of class folders.

    experiments/omniglot.py --flagfile=experiments/flags/omniglot_cpu.cfg --data_dir=DIR

It is few_shot.py on small images, tested with the --shots that it was trained with.
"""

import few_shot
import methods
from absl import flags

flags.adopt_module_key_flags(few_shot)
flags.FLAGS.set_default("image_size", 28)
flags.FLAGS.set_default("test_shots", [])
flags.FLAGS.set_default("test_queries", 5)

if __name__ == "__main__":
    methods.run(few_shot.main, "classification")
