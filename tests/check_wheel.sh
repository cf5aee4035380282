#!/usr/bin/env bash
# Installs a wheel away from the checkout, and runs a bundled campaign and a user's own.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
uv=$checkout/.venv/bin/uv
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$uv" build --quiet --wheel --out-dir dist "$checkout"
"$uv" venv --quiet --python "$checkout/.venv/bin/python" env
"$uv" pip install --quiet --python env/bin/python dist/*.whl

env/bin/leakbench run gadgets/secand --traces 2000 --out bundled
cp "$checkout"/benchmarks/workload.{c,toml} .
status=0
env/bin/leakbench run workload.toml --traces 2000 --out own >/dev/null || status=$?
test "$status" -eq 1
grep --quiet '"verdict": "leak"' own/report.json
env/bin/leakbench gate twins/bus-fixed --traces 2000 --baseline baseline.toml --update >/dev/null
echo 'int twice(int x) { return 2 * x; }' >twice.c
env/bin/leakbench init twice twice.c >/dev/null

# The hardware extra as a user gets it, with the old numpy that it forces.
wheel=$(echo dist/*.whl)
"$uv" pip install --quiet --python env/bin/python "${wheel}[hardware]" pytest
"$uv" pip check --quiet --python env/bin/python
env/bin/python -c 'import numpy; assert numpy.__version__.startswith("1.26")'
mkdir tests
cp -r "$checkout"/tests/{__init__.py,conftest.py,project.py,boards} tests
env/bin/python -m pytest --quiet tests/boards/test_capture.py
echo "The wheel works."
