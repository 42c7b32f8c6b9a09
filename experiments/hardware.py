"""The flags that choose devices and hosts."""

import sys

import jax
from absl import flags

from metalearn import InputError, training

FLAGS = flags.FLAGS

flags.DEFINE_integer("devices", None, "How many of this host's to use. Default: all that fit.", 1)
flags.DEFINE_string("coordinator", None, "Many hosts: process 0's HOST:PORT, or 'auto'.")
flags.DEFINE_integer("processes", None, "Many hosts: how many processes there are.", 1)
flags.DEFINE_integer("process_id", None, "Many hosts: this process's number, from 0.", 0)
flags.DEFINE_integer("host_timeout", 60, "Many hosts: seconds until a silent one is dead.", 10)


def many_hosts() -> bool:
    return bool(FLAGS.coordinator or FLAGS.processes or FLAGS.process_id is not None)


def start() -> None:
    """Joins the other hosts, if there are any, and checks --devices."""
    if many_hosts():
        address = None if FLAGS.coordinator == "auto" else FLAGS.coordinator
        training.join_hosts(address, FLAGS.processes, FLAGS.process_id, timeout=FLAGS.host_timeout)
    devices()


def devices() -> list[jax.Device] | None:
    if FLAGS.devices is None:
        return None
    if FLAGS.devices > (present := jax.local_device_count()):
        raise InputError(f"--devices={FLAGS.devices}, but JAX finds {present} on this host")
    each = (jax.local_devices(process) for process in range(jax.process_count()))
    return [device for own in each for device in own[: FLAGS.devices]]


def leave_hosts() -> None:
    """Ends every process but the first, which goes on alone to test and to write the results."""
    if jax.distributed.is_initialized():
        leader = jax.process_index() == 0
        jax.distributed.shutdown()
        if not leader:
            sys.exit()
