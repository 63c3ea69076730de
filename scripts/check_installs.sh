#!/usr/bin/env bash
# Installs a built wheel, and the last commit by its git URL, and runs the example with each outside the checkout.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset HEADRACE_HOME

"$python" -m build --outdir dist "$root" > build.log 2>&1 || { cat build.log; exit 1; }
for source in dist/headrace-*.whl "git+file://$root"; do
    rm -rf venv example
    mkdir example
    cp "$root"/examples/validate/{validate.flow.yaml,movies.csv} example
    "$python" -m venv venv
    venv/bin/pip install --quiet --disable-pip-version-check "$source"
    venv/bin/headrace run example/validate.flow.yaml --json --log-level error > summary.json
    grep -q '"is_valid.false": 5,' summary.json
    echo "Installed and ran: $source"
done
