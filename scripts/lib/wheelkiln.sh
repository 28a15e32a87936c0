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
