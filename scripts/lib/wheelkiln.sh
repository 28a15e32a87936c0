# shellcheck shell=bash

# Prints the path of the program under test: WHEELKILN, else a release build of this checkout.
wheelkiln_program() {
    if [[ -n ${WHEELKILN:-} ]]; then
        realpath "$WHEELKILN"
        return
    fi
    local checkout
    checkout=$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../..
    cargo build --quiet --release --locked --manifest-path "$checkout/Cargo.toml" --target-dir "$checkout/target" || return
    realpath "$checkout/target/release/wheelkiln"
}

# published_torch DIR: prints the path of PyPI's wheel of torch 2.6.0, once it is in DIR.
published_torch() {
    compgen -G "$1/torch-2.6.0-*.whl" >/dev/null || python3 -m pip download --quiet --no-deps --dest "$1" torch==2.6.0 >&2
    compgen -G "$1/torch-2.6.0-*.whl"
}
