#!/usr/bin/env bash
# Builds tdlab in a virtual environment, .venv unless VENV names another, and runs the Python tests.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=${VENV:-.venv}
"${PYTHON:-python3}" -m venv "$venv"
"$venv/bin/pip" install --quiet ".[test]"
"$venv/bin/pytest" -q "$@"
