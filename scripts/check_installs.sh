#!/usr/bin/env bash
# Installs a built wheel, and the last commit by its git URL, each with an extra. It runs the example with each outside
# the checkout, and a job in each from the development install.
# Then it installs without Node.js, and adds the example package of steps.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset HEADRACE_HOME
tries=0

"$python" -m build --outdir dist "$root" > build.log 2>&1 || { cat build.log; exit 1; }
for source in "$(echo dist/headrace-*.whl)[postgresql]" "headrace[mysql] @ git+file://localhost$root"; do
    rm -rf venv example
    mkdir example
    cp "$root"/examples/validate/{validate.flow.yaml,movies.csv} example
    "$python" -m venv venv
    venv/bin/pip install --quiet --disable-pip-version-check "$source"
    venv/bin/headrace run example/validate.flow.yaml --json --log-level error > summary.json
    grep -q '"is_valid.false": 5,' summary.json
    venv/bin/headrace start example/validate.flow.yaml --once movies --until-idle --json --log-level error > summary.json
    grep -q '"is_valid.false": 5,' summary.json
    if venv/bin/headrace run example/validate.flow.yaml --cluster local:1 2> cluster.log; then exit 1; fi
    grep -qF 'headrace[cluster]' cluster.log
    venv/bin/headrace profile example/movies.csv --out example/movies.html > profile.log
    grep -q "Most frequent values" example/movies.html
    venv/bin/python -c "import $(case $source in *mysql*) echo pymysql ;; *) echo psycopg ;; esac)"
    venv/bin/headrace init example/new > init.log
    (cd example/new && ../../venv/bin/headrace run orders.flow.yaml --log-level error)
    venv/bin/headrace test example/new > test.log
    echo 'a password to try' | venv/bin/headrace users add ada --role admin --project example 2> users.log
    venv/bin/headrace serve example --port 0 --no-browser 2> serve.log &
    until url=$(grep -o 'http://.*' serve.log); do kill -0 $! || { cat serve.log; exit 1; }; sleep 0.2; done
    "$python" "$root/scripts/ask_server.py" "$url" ada 'a password to try' > flows.json || { kill $!; exit 1; }
    kill $! && wait $!
    grep -q '"name":"Validate movies"' flows.json
    echo 'import headrace; assert "/venv/" in headrace.__file__ and "site-packages" in headrace.__file__' > example/where.py
    echo '{headrace: 1, steps: {job: {type: run_script, script: ./where.py, install: ../venv}}}' > example/job.flow.yaml
    "$python" -m headrace run example/job.flow.yaml --log-level error
    echo "Installed and ran: $source"
done

git clone --quiet "$root" source
mkdir nothing
PATH="$PWD/nothing" venv/bin/pip install --quiet --disable-pip-version-check --force-reinstall --no-deps ./source
venv/bin/headrace serve example --port 0 --no-browser 2> serve.log &
until grep -q 'no editor: npm was not found' serve.log; do kill -0 $! && [ $((++tries)) -lt 100 ] || { cat serve.log; kill $!; exit 1; }; sleep 0.2; done
sleep 1 && kill $! && wait $!
echo "Installed without Node.js, and was told so"

cp -r "$root/examples/plugin" plugin
venv/bin/pip install --quiet --disable-pip-version-check ./plugin
cd plugin
../venv/bin/headrace steps > steps.log
grep -q '^check_luhn  *Other packages' steps.log
../venv/bin/headrace run phones.flow.yaml --json --log-level error > summary.json
grep -q '"check.valid": 1, "check.invalid": 1,' summary.json
../venv/bin/headrace test
../venv/bin/headrace schemas
grep -q check_luhn .schemas/flow.json
echo "Installed and ran: the example of a package that adds a step"
