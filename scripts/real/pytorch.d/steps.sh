# shellcheck shell=bash disable=SC2154 # the script that reads this sets suite, gpu, profile and packages
# The steps of scripts/real/pytorch-rocm and scripts/real/pytorch-cuda.

usage() {
    sed -n '2,/^set/s/^# \?//p' "$0"
    cat <<EOF

  $0 DIR [STEP]

  (none)             set up, build and verify; run it again to resume
  set-up             make the host and fetch the sources (15 GB)
  check-cache        for ROCm, before a first build: do C++ and HIP files hit the cache?
  build [OPTION...]  run wheelkiln
  verify             install the wheels in a new environment and try them
  elsewhere          build again in another work folder, and compare the wheels
  trace              print each compile's and link's figures as CSV
  costs cpu|gpu|all  print the same as a table for profiles/data
  sample             time samples of the C++ and GPU files against the recipe's way
  operators          time 30 CPU operators against gcc's
  rerun              time a build with nothing changed, and after an edit
  enter COMMAND...   run anything on that host

Making and entering the Debian root needs root; wheelkiln runs inside as nobody.
WHEELKILN names the program to use; by default this checkout's is built.
PEER may name another wheelkiln, which rerun then times too, after a first build of its own.
With CPU_ONLY=1, build, elsewhere and rerun work on torch alone with no GPU code, which takes half as long.
EOF
}

scripts=$(dirname "$(realpath "$0")")/..
# shellcheck source=scripts/lib/debian.sh
source "$scripts/lib/debian.sh"
# shellcheck source=scripts/lib/wheelkiln.sh
source "$scripts/lib/wheelkiln.sh"

packages+=(
    ccache cmake g++ git make ninja-build patch patchelf python3.13-dev python3.13-venv libjpeg-dev libpng-dev
    flatbuffers-compiler libblas-dev libcpp-httplib-dev libcpuinfo-dev libeigen3-dev libflatbuffers-dev
    libfmt-dev libfp16-dev libfxdiv-dev liblapack-dev libonnx-dev libprotobuf-dev libprotoc-dev libpsimd-dev
    libpthreadpool-dev libsleef-dev nlohmann-json3-dev protobuf-compiler pybind11-dev
)
build_options=(
    "${profile[@]}" --source torch=/kiln/pytorch
    --source vision=/kiln/download/pytorch-vision_0.21.0.orig.tar.gz
    --source audio=/kiln/download/pytorch-audio_2.6.0.orig.tar.gz
)
[[ -z ${CPU_ONLY:-} ]] || build_options=(/kiln/cpu.toml --only torch --source torch=/kiln/pytorch)

# Runs a command in the Debian root, where DIR is /kiln. The mounts end with it.
enter_as() {
    local user=$1 network
    shift
    mkdir -p "$dir/root/kiln"
    debian_share_network "$dir/root" network
    # shellcheck disable=SC2016 # the inner shell expands these
    exec unshare --mount sh -ec '
        dir=$1 user=$2; shift 2
        mount --rbind /dev "$dir/root/dev"
        mount -t proc proc "$dir/root/proc"
        mount --bind "$dir" "$dir/root/kiln"
        exec chroot --userspec="$user" "$dir/root" env -i -C /kiln/home HOME=/kiln/home PATH=/kiln/bin:/usr/bin:/usr/sbin \
            LC_ALL=C.UTF-8 PYTHONUNBUFFERED=1 DEBIAN_FRONTEND=noninteractive "$@"
    ' sh "$dir" "$user" "${network[@]}" "$@"
}

enter() { enter_as nobody:nogroup "$@"; }

set_up() {
    local package
    install -d -o nobody "$dir/home"
    if [[ ! -e $dir/root/usr/bin/apt-get ]]; then
        debootstrap --variant=minbase --components=main,contrib "$suite" "$dir/root" "$(debian_mirror)"
    fi
    # No `apt-get update`: the lists that debootstrap left match the root, even where a mirror's release file is old.
    (enter_as root:root apt-get install -qq --no-install-recommends "${packages[@]}")
    for package in "${without_dependencies[@]}"; do
        (enter_as root:root sh -ec "cd /tmp; apt-get -qq download $package; dpkg --extract ${package}_*.deb /")
    done
    if [[ ! -d $dir/pytorch ]]; then
        debian_download_source trixie pytorch "$dir/download"
        rm -rf "$dir/unpacking"
        dpkg-source -x "$dir"/download/pytorch_2.6.0*.dsc "$dir/unpacking"
        mv "$dir/unpacking" "$dir/pytorch"
    fi
    debian_tarball pytorch-vision "$dir/download"
    debian_tarball pytorch-audio "$dir/download"
}

# A copy, so that work on the checkout does not disturb hours of building.
install_program() {
    local program
    program=$(wheelkiln_program)
    cmp -s "$program" "$dir/bin/wheelkiln" && return
    install -D "$program" "$dir/bin/wheelkiln.new"
    mv "$dir/bin/wheelkiln.new" "$dir/bin/wheelkiln"
}

build() {
    install_program
    printf 'extends = "%s"\ntarget.gpu = "none"\n' "${profile[0]}" >"$dir/cpu.toml"
    enter wheelkiln build "${build_options[@]}" --keep-going "$@"
}

build_elsewhere() {
    local wheel
    rm -rf "$dir/home/elsewhere"
    (build)
    (build --work elsewhere/deeper/work --out elsewhere/artifacts)
    for wheel in "$dir"/home/artifacts/*.whl; do
        (enter wheelkiln diff {.,elsewhere}/artifacts/"${wheel##*/}")
    done
    # An object from the cache would carry the first folder's name into both wheels.
    (enter python3.13 -c 'import pathlib, sys, zipfile
for wheel in map(zipfile.ZipFile, pathlib.Path("artifacts").glob("*.whl")):
    if named := [name for name in wheel.namelist() if b"/kiln/home" in wheel.read(name)]:
        sys.exit(f"error: {named} name the work folder")')
}

time_reruns() {
    chown -R nobody "$dir/pytorch/aten"
    rm -f "$dir/bin/peer"
    [[ -z ${PEER:-} ]] || install "$PEER" "$dir/bin/peer"
    run_inside rerun.py "${build_options[@]}"
}

# Runs a script of ours inside, where the checkout cannot be seen.
run_inside() {
    local name=$1
    shift
    mkdir -p "$dir/bin"
    install "$scripts"/real/pytorch.d/{*.py,check-cache,verify} "$dir/bin"
    enter "$name" "$@"
}

[[ $# -ge 1 && $1 != -* ]] || { usage >&2; exit 2; }
mkdir -p "$1"
dir=$(realpath "$1")
case ${2:-all} in
    all) set_up; (build); run_inside verify "$gpu" "${build_options[@]}" ;;
    set-up) set_up ;;
    check-cache) install_program; run_inside check-cache "${build_options[@]}" ;;
    build) build "${@:3}" ;;
    verify) run_inside verify "$gpu" "${build_options[@]}" ;;
    elsewhere) build_elsewhere ;;
    trace) run_inside export_trace.py ;;
    costs) "$0" "$dir" trace | python3 "$scripts/real/pytorch.d/export_costs.py" "${3:?cpu, gpu or all}" ;;
    sample) run_inside sample_files.py ;;
    operators) run_inside compare_operators.py ;;
    rerun) time_reruns ;;
    enter) enter "${@:3}" ;;
    *) echo "unknown step: $2" >&2; exit 2 ;;
esac
