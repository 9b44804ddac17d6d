#!/usr/bin/env bash
# Installs the last commit in each way that it ships, and tries it outside the checkout on racy and
# clean code. The wheel and the source archive are left in target/dist, if they work.
# Usage: tools/check-shipping.sh [--quick] [WAY...]. With --quick, no build is optimised.
#
# It needs Linux, cargo, python3, binutils and g++, and downloads torch, Triton, nvcc and Zig.
set -euo pipefail
shopt -s inherit_errexit

GLIBC=2.28

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }
fail() { echo "error: $*" >&2; exit 1; }

# expect STATUS PATTERN COMMAND...
expect() {
    local wanted=$1 pattern=$2 status=0
    shift 2
    "$@" >output 2>&1 || status=$?
    if [ $status != "$wanted" ] || ! grep -qE "$pattern" output; then
        cat output
        fail "\`$*\` exited with $status, and should exit with $wanted and print /$pattern/"
    fi
    echo "ok: $*"
}

# The inputs, in a folder that holds no source of warpsift's.
write_job() {
    mkdir "$job"
    cp "$clone"/examples/{reverse/*,cuda/{bugs.cu,common.h},python/with_triton.py} "$job"
    cat >"$job/test_shift.py" <<'END'
import runpy
import sys

import pytest


@pytest.mark.parametrize("variant", ["racy", "clean"])
def test_shift(variant, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["with_triton.py", variant])
    assert runpy.run_path("with_triton.py")["row"][0] == 1
END
}

RACE='error\[race\]'

try_check() (
    cd "$job"
    expect 1 "$RACE" "$1" check launch.toml
    expect 0 'clean under all schedules' "$1" check 02-barriers --case place=between
)

try_run() (
    cd "$job"
    # Host lines come from the stand-in libraries, which unwind the program's stack.
    expect 1 'allocated at common.h:[0-9]+, from' "$1" run bugs.cu -- stream
    expect 0 'launches: .*clean' "$1" run bugs.cu -- stream fixed
    expect 1 "$RACE" "$1" run with_triton.py -- racy
    expect 0 'launch: .*clean' "$1" run with_triton.py
)

# The Python package, in the environment $1, for a user who has no Rust.
try_package() (
    PATH=$1/bin:$(path_without_rust)
    if command -v cargo rustc; then fail "Rust is still on PATH"; fi
    cd "$job"
    expect 0 "^$version\$" python -c 'import warpsift; print(warpsift.__version__)'
    expect 0 '^race$' python -c 'import warpsift; print(warpsift.check("launch.toml").findings[0].kind)'
    try_check "$1/bin/warpsift"
    try_run "$1/bin/warpsift"
    expect 1 "$RACE" python -m pytest --warpsift test_shift.py -k racy
    expect 0 '1 passed' python -m pytest --warpsift test_shift.py -k clean
)

# A folder of links stands in for PATH, since Rust may share /usr/bin with the C++ compiler.
path_without_rust() {
    local folder links=$scratch/without-rust
    if [ ! -d "$links" ]; then
        mkdir "$links"
        while read -r -d : folder; do
            [ -d "$folder" ] || continue
            find "$(realpath "$folder")" -mindepth 1 -maxdepth 1 ! -name 'cargo*' ! -name 'rust*' \
                ! -name warpsift ! -name nvcc -exec ln -st "$links" {} + 2>/dev/null || true
        done <<<"$PATH:"
    fi
    echo "$links"
}

# auditwheel, and maturin's copy of it, cannot see the libraries that the extension carries inside.
check_wheel() {
    local tag="manylinux_${GLIBC/./_}_$(uname -m)" folder file newest
    [[ $1 == *-abi3-$tag.whl ]] || fail "$1 does not have the tag $tag"
    folder=$(mktemp -d -p "$scratch")
    python3 - "$1" "$folder" <<'END'
import pathlib, re, struct, sys, zipfile

wheel = zipfile.ZipFile(sys.argv[1])
[extension] = [wheel.read(name) for name in wheel.namelist() if name.endswith(".so")]
# The header of a 64-bit shared library. Each file ends with its table of sections.
for match in re.finditer(rb"\x7fELF\x02\x01\x01.{9}\x03\x00", extension, re.DOTALL):
    start = match.start()
    table, size, count = struct.unpack_from("<Q10xHH", extension, start + 40)
    pathlib.Path(sys.argv[2], f"{start}.so").write_bytes(extension[start : start + table + size * count])
END
    objdump -p "$folder"/*.so | awk '$1 == "SONAME" { print $2 }' >"$folder/names"
    grep -oP 'library!\("\K[^"]+' "$clone/cuda/src/stand_in.rs" >"$folder/wanted"
    if grep -vxFf "$folder/names" "$folder/wanted"; then fail "the extension lacks those libraries"; fi
    for file in "$folder"/*.so; do
        newest=$(objdump -T "$file" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -1)
        printf '%s\n' "$newest" $GLIBC | sort -CV || fail "a library in the wheel needs glibc $newest"
        if objdump -p "$file" | grep NEEDED | grep -Ev ' (lib(c|m|dl|rt|util|pthread|gcc_s)\.so|ld-linux)'; then
            fail "a library in the wheel needs more than the C library"
        fi
    done
    echo "ok: the extension and the $(wc -l <"$folder/wanted") libraries in it need at most glibc $GLIBC"
}

# Makes and enters an environment. It sees the large packages, which are installed only once.
enter() {
    python3 -m venv "$scratch/$1"
    echo "$packages" >"$(echo "$scratch/$1"/lib/python*/site-packages)/tools.pth"
    PATH=$scratch/$1/bin:$PATH
}

install_tools() {
    python3 -m venv "$scratch/tools"
    "$scratch/tools/bin/pip" install numpy pytest 'torch==2.14.*' \
        nvidia-{cuda-nvcc,nvvm,cuda-crt,cuda-runtime,cuda-cccl}=='13.0.*'
    # torch asks for an older Triton than the tests use.
    "$scratch/tools/bin/pip" install --no-deps 'triton==3.9.*'
    packages=$(echo "$scratch"/tools/lib/python*/site-packages)
}

# Optimising takes most of a build's time, and a missing file shows without it.
stop_optimising() { export CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off; }

keep() { install -Dm644 -t "$root/target/dist" "$1"; }

ship_wheel() (
    (
        enter wheel-builder
        pip install 'maturin[zig]'
        maturin build --release --locked --zig --compatibility manylinux_2_28 --out dist
    )
    check_wheel dist/*.whl
    PATH=$(path_without_rust)
    enter wheel
    pip install dist/*.whl
    try_package "$scratch/wheel"
    $is_quick || keep dist/*.whl
)

# The command alone. It runs a Triton script with no Python package of ours.
ship_cargo_git() (
    enter cargo-git
    cargo install --locked --root "$scratch/cargo-git" --git "file://$root" --rev "$commit" warpsift
    try_check "$scratch/cargo-git/bin/warpsift"
    try_run "$scratch/cargo-git/bin/warpsift"
)

ship_pip_git() (
    enter pip-git
    # A wheel from pip's cache would prove nothing.
    pip install --no-cache-dir "git+file://$root@$commit"
    try_package "$scratch/pip-git"
)

ship_checkout() (
    stop_optimising
    cargo install --locked --path warpsift --root "$scratch/checkout"
    try_check "$scratch/checkout/bin/warpsift"
)

# `cargo package` builds each crate that can be published from its archive.
ship_crates() (
    export CARGO_PROFILE_DEV_DEBUG=false
    cargo package --locked --workspace --exclude=warpsift-{fuzz,playground,properties,protocols,python}
    try_check "$CARGO_TARGET_DIR/debug/warpsift"
    RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps
)

ship_source() (
    stop_optimising
    # Files in the archive are dated long ago, so an earlier build would pass for theirs.
    CARGO_TARGET_DIR=$scratch/source-target
    enter source
    pip install maturin
    maturin sdist --out dist
    tar -xf dist/*.tar.gz -C "$scratch"
    cd "$scratch/warpsift-$version"
    pip install '.[triton]' pytest
    try_check "$scratch/source/bin/warpsift"
    keep "$clone"/dist/*.tar.gz
)

main() {
    local way ways=() every=(wheel cargo-git pip-git checkout crates source)
    is_quick=false
    for way; do
        if [ "$way" = --quick ]; then
            is_quick=true
            stop_optimising
        elif declare -F "ship_${way/-/_}" >/dev/null; then
            ways+=("$way")
        else
            echo "usage: $0 [--quick] [WAY...], where the ways are: ${every[*]}" >&2
            exit 2
        fi
    done
    [ ${#ways[@]} != 0 ] || ways=("${every[@]}")

    root=$(cd "$(dirname "$0")/.." && pwd)
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    clone=$scratch/clone job=$scratch/job
    unset PYTHONPATH VIRTUAL_ENV CUDA_HOME CUDA_PATH
    export PIP_QUIET=1 CARGO_TERM_QUIET=true
    # A fresh one, since cargo would take an earlier build of a packaged version for this one.
    export CARGO_TARGET_DIR=$scratch/target
    git clone --quiet "$root" "$clone"
    cd "$clone"
    commit=$(git rev-parse HEAD)
    version=$(grep -m1 -oP '^version = "\K[^"]+' Cargo.toml)
    write_job

    step "torch, Triton and nvcc"
    install_tools
    for way in "${ways[@]}"; do
        step "$way"
        "ship_${way/-/_}"
    done
    step "$commit works from: ${ways[*]}"
}

[ "${BASH_SOURCE[0]}" != "$0" ] || main "$@"
