#!/usr/bin/env bash
# Installs metalearn as a user would, into a clean environment outside the checkout, and uses it.
#     [PYTHON=python3.12] tests/install.sh [pip|uv] [wheel|git]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
installer=${1:-pip} source=${2:-wheel}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export METALEARN_CACHE=$work/cache JAX_DISABLE_MOST_OPTIMIZATIONS=1

"${PYTHON:-python3}" -m venv env
source env/bin/activate
install() { python -m pip install --quiet --no-compile "$@"; }
if [ "$installer" = uv ]; then
    install uv
    install() { uv pip install --quiet "$@"; }
fi

git clone --quiet "$root" clone
url=git+file://$work/clone
if [ "$source" = wheel ]; then
    python -m pip wheel --quiet --no-deps --wheel-dir dist ./clone
    url=file://$(echo "$work"/dist/*.whl)
fi

install "metalearn-jax @ $url"
sed -n '/^```python$/,/^```$/{/^```/!p}' clone/README.md >example.py
python example.py
python clone/experiments/vmaml_regression.py --method=maml --steps=20 --test_tasks=4 \
    --validation_tasks=4 --workdir=run
test -s run/metrics.json
(metalearn feedback --help 2>&1 || true) | grep -F "pip install '.[feedback]'"

install "metalearn-jax[feedback] @ $url"
python - <<'PYTHON'
import csv
from importlib import resources

for name in "py.typed", "feedback/web/static/grade.js", "feedback/web/templates/grade.html":
    assert (resources.files("metalearn") / name).is_file(), name
with open("sheet.csv", "w", newline="") as file:
    sheet = csv.writer(file)
    sheet.writerow(["id", "code", "prints"])
    for i in range(40):
        body = f"print(x + {i})" if i % 2 else f"return x + {i}"
        sheet.writerow([i, f"def add(x):\n    {body}\n", i % 2 if i < 30 else ""])
PYTHON
metalearn feedback grade sheet.csv --output=out.csv
grep ',31,prints,.*,yes,model' out.csv
