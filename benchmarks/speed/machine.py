"""What the figures were measured on."""

import os
import platform
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path


def describe_machine() -> tuple[str, str]:
    """JAX's platform, such as "gpu", and a line that names the device and the processor.

    Another process asks JAX, since one that has started it would keep the device from the rest.
    """
    ask = "import jax; d = jax.devices()[0]; print(d.platform, d.device_kind)"
    answer = subprocess.run(
        [sys.executable, "-c", ask], stdout=subprocess.PIPE, text=True, check=True
    )
    kind, name = answer.stdout.splitlines()[-1].split(" ", 1)
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    host = f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores"
    device = host if kind == "cpu" else f"{name}, on {host}"
    return kind, f"{device}, JAX {metadata.version('jax')}"
