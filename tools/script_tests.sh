#!/usr/bin/env bash
# Tests what scripts and other engines read: the JSON against its schemas, .npz in NumPy, and Parquet in DuckDB and Spark.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source tools/common.sh

install_packages python3-venv default-jre-headless
./dev build warpglass samples
venv=build/script_tests
[[ -x $venv/bin/python ]] || python3 -m venv "$venv"
"$venv/bin/python" -m pip install --quiet numpy jsonschema==4.26.0 pyarrow==27.0.0 duckdb==2.0.1 pyspark==4.3.0
WARPGLASS_TEST_BUILD=$PWD/build "$venv/bin/python" -B -m unittest discover -s tests/scripts -p '*_test.py' "$@"
