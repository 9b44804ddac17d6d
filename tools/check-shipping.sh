#!/usr/bin/env bash
# Installs the last commit in each way that it ships, and runs the main job outside the checkout.
# Usage: tools/check-shipping.sh [PROFILE]. The profile is dev, which builds sooner, or release.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD profile=${1:-dev}
export MATURIN_PEP517_ARGS="--profile $profile"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# A fresh one, since cargo would take an earlier build of a packaged version for this one.
export CARGO_TARGET_DIR=$scratch/target
git clone --quiet "$root" "$scratch/clone"
cp -r examples/reverse "$scratch/job"

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

# A launch file and a built-in scenario must each show their race.
finds_races() (
    cd "$scratch/job"
    for input in launch.toml triton-11401; do
        status=0
        "$1" check "$input" >report || status=$?
        [ "$status" = 1 ] && grep -m1 'error\[race\]' report || { cat report; exit 1; }
    done
)

finds_races_from_python() (
    python3 -m venv "$scratch/$1"
    "$scratch/$1/bin/pip" install --quiet --no-cache-dir "$2"
    finds_races "$scratch/$1/bin/warpsift"
    cd "$scratch/job"
    "$scratch/$1/bin/python" -c 'import warpsift
assert [finding.kind for finding in warpsift.check("launch.toml").findings] == ["race"]'
)

cd "$scratch/clone"
step "cargo install, from a git URL"
cargo install --quiet --locked --profile "$profile" --root "$scratch/cargo" \
    --git "file://$root" --rev "$(git rev-parse HEAD)" warpsift
finds_races "$scratch/cargo/bin/warpsift"

step "cargo package, which builds each crate from its archive"
cargo package --locked --workspace
finds_races "$CARGO_TARGET_DIR/debug/warpsift"

step "cargo doc"
RUSTDOCFLAGS="-D warnings" cargo doc --quiet --locked --no-deps

step "the wheel"
python3 -m venv "$scratch/build"
"$scratch/build/bin/pip" install --quiet maturin
"$scratch/build/bin/maturin" build --quiet --locked --profile "$profile" --out "$scratch/dist"
finds_races_from_python wheel "$scratch"/dist/*.whl

step "the source archive"
"$scratch/build/bin/maturin" sdist --out "$scratch/dist"
finds_races_from_python source "$scratch"/dist/*.tar.gz

step "every way works"
