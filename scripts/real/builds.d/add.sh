# shellcheck shell=bash disable=SC2154
# The builds of scripts/real/builds that use `wheelkiln add`. The peer is pip, with the variables that an expert gives it.

# A CUDA with no libraries: their headers come with torch.
need_nvcc() {
    cuda=$dir/nvcc
    [[ -x $cuda/bin/nvcc ]] || micromamba create --yes --quiet --prefix "$cuda" --channel conda-forge \
        cuda-version=12.4 cuda-nvcc-impl cuda-cudart-dev cuda-cccl cuda-cuobjdump
}

# new_environment NAME PACKAGE...: sets $python.
new_environment() {
    python=$dir/environments/$1/bin/python
    uv venv --quiet --clear "$dir/environments/$1"
    uv pip install --quiet --python "$python" pip setuptools wheel "${@:2}"
}

with_torch() {
    new_environment "$1" torch==2.6.0 numpy packaging ninja
    # An environment in use has its bytecode. With -I it is written whatever PYTHONDONTWRITEBYTECODE says.
    "$python" -I -c 'import torch.utils.cpp_extension'
}

# added SPEC OPTION...: adds it to the environment of $python, which must keep all that it had. Sets $seconds and $wheel.
added() {
    local before start=$SECONDS
    before=$(uv pip freeze --quiet --python "$python")
    wheel=$("$wheelkiln" add "$@" --into "${python%/bin/python}" --cache "$dir/add-cache")
    seconds=$((SECONDS - start))
    ! grep -vxF -f <(uv pip freeze --quiet --python "$python") <<<"$before" || return 1
    echo "$1: wheelkiln took $seconds s"
}

# only_code TARGET: the wheel must hold machine code for that target alone.
only_code() {
    "$wheelkiln" verify --json "$wheel" |
        "$python" -c 'import json, sys; code = json.load(sys.stdin)["wheels"][0]["machine_code"]; assert list(code) == sys.argv[1:], code' "$1"
}

# peer SPEC VARIABLE=VALUE...: compares with the last `added`.
peer() {
    [[ -z ${NO_PEER:-} ]] || return 0
    local start=$SECONDS site home=$dir/peer-cuda
    site=$("$python" -c 'import site; print(site.getsitepackages()[0])')
    mkdir -p "$home"
    ln -sfn "$cuda/bin" "$home/bin"
    ln -sfn "$cuda/nvvm" "$home/nvvm"
    ln -sfn "$cuda/targets" "$home/targets"
    ln -sfn "$cuda"/targets/*/include "$home/include"
    ln -sfn "$cuda"/targets/*/lib "$home/lib64"
    env PATH="${python%/*}:$PATH" CUDA_HOME="$home" MAX_JOBS="$(nproc)" TORCH_CUDA_ARCH_LIST=8.0 \
        CPATH="$site/nvidia/cublas/include:$site/nvidia/cusparse/include:$site/nvidia/cusolver/include" "${@:2}" \
        "$python" -m pip install --quiet --no-build-isolation --no-cache-dir --no-binary "${1%%=*}" "$1"
    awk -v name="$1" -v ours="$seconds" -v theirs=$((SECONDS - start)) \
        'BEGIN { printf "%s: pip took %d s, %.2f times as long\n", name, theirs, theirs / ours }'
}

# cold SPEC CODE VARIABLE=VALUE...: from an empty cache, then in a second environment, and last with the peer.
cold() {
    need_nvcc
    rm -rf "$dir/add-cache"
    with_torch first
    added "$1" --arch 8.0 --toolkit "$cuda"
    local first=$seconds
    only_code sm_80
    "$python" -I -c "$2"
    with_torch second
    added "$1" --arch 8.0 --toolkit "$cuda"
    with_torch peer
    seconds=$first peer "$1" "${@:3}"
}

add-torch-scatter() {
    cold torch-scatter==2.1.2 'import torch, torch_scatter
assert torch_scatter.scatter_max(torch.tensor([1., 5, 2]), torch.tensor([0, 0, 1]))[0].tolist() == [5, 2]' FORCE_CUDA=1
    "$wheelkiln" reproduce "$wheel" --yes --toolkit "$cuda" --cache "$dir/add-cache" --no-compiler-cache \
        --work "$dir/add-again/work" --out "$dir/add-again/out"
}

# After an edit of one C++ file, torch's BuildExtension must compile no CUDA file.
add-after-edit() {
    need_nvcc
    with_torch first
    local source=$dir/edited/torch_scatter-2.1.2 compiled
    rm -rf "$dir/edited"
    mkdir "$dir/edited"
    local adding=("$wheelkiln" add --arch 8.0 --toolkit "$cuda" --into "${python%/bin/python}" --cache "$dir/edited/cache")
    "$python" -m pip download --quiet --no-deps --no-build-isolation --no-binary :all: --dest "$dir/edited" torch-scatter==2.1.2
    tar -xf "$dir"/edited/*.tar.gz -C "$dir/edited"
    "${adding[@]}" "$source"
    echo 'int edited;' >>"$source/csrc/version.cpp"
    local start=$SECONDS
    compiled=$("${adding[@]}" "$source" --json | "$python" -c 'import json, sys
events = map(json.loads, sys.stdin)
print(*{event["inputs"][0] for event in events if event.get("work") == "compile" and not event["cached"]})')
    echo "after the edit: $((SECONDS - start)) s, for $compiled"
    [[ $compiled == tree/csrc/version.cpp ]]
}

add-causal-conv1d() {
    cold causal-conv1d==1.7.0 'import causal_conv1d' CAUSAL_CONV1D_FORCE_BUILD=TRUE
}

# plain SPEC OPTION...
plain() {
    need_nvcc
    with_torch first
    added "$@" --arch 8.0 --toolkit "$cuda"
    only_code sm_80
}

add-gsplat() { plain gsplat==1.5.3; }
# It requires a later Triton than this torch allows.
add-mamba-ssm() { plain mamba-ssm==2.3.2.post1 --no-deps; }
add-deepspeed() { plain deepspeed==0.20.3; }

add-flash-attn() {
    need_nvcc
    with_torch first
    first_object add-flash-attn add flash-attn --into "${python%/bin/python}"
}

# Times an edit of a small file and of one that includes torch's headers. Needs hyperfine.
add-editable() {
    local ours=$dir/editable/ours theirs=$dir/editable/theirs file
    rm -rf "$dir/editable"
    mkdir -p "$ours"
    cat >"$ours/setup.py" <<'END'
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension
setup(name="kilnops", ext_modules=[CppExtension("kilnops", ["small.cpp", "bind.cpp"])], cmdclass={"build_ext": BuildExtension})
END
    echo 'int factor() { return 2; }' >"$ours/small.cpp"
    cat >"$ours/bind.cpp" <<'END'
#include <torch/extension.h>
int factor();
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("scale", [](torch::Tensor x) { return x * factor(); }); }
END
    cp -R "$ours" "$theirs"
    with_torch editable
    local add="${wheelkiln@Q} add -e ${ours@Q} --arch cpu --into ${dir@Q}/environments/editable --cache ${dir@Q}/add-cache"
    for file in small.cpp bind.cpp; do
        PATH=${python%/*}:$PATH hyperfine --style=basic --warmup 1 --runs "$([[ $file == small.cpp ]] && echo 7 || echo 2)" \
            --prepare "echo \"int edit\$RANDOM\$RANDOM;\" | tee -a ${ours@Q}/$file >>${theirs@Q}/$file" --shell bash \
            --command-name "add -e, $file" "$add" \
            --command-name "setup.py, $file" "cd ${theirs@Q} && python setup.py build_ext --inplace"
    done
    "$python" -I -c 'import torch, kilnops; assert kilnops.scale(torch.ones(1)).item() == 2'
}

# The toolkit is pip's, in the environment itself, so no option names it.
add-cuda-13() {
    new_environment newest torch numpy
    local version
    version=$("$python" -c 'import torch; print(torch.version.cuda)')
    uv pip install --quiet --python "$python" "cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==$version.*"
    added causal-conv1d --arch 8.0
    only_code sm_80
    "$python" -I -c 'import causal_conv1d'
}

add-llama-cpp-python() {
    need_nvcc
    local code='import llama_cpp; print(llama_cpp.llama_print_system_info().decode())' ours
    rm -rf "$dir/add-cache"
    new_environment first
    added llama-cpp-python==0.3.16
    ours=$("$python" -c "$code")
    new_environment peer scikit-build-core
    peer llama-cpp-python==0.3.16 "CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)"
    [[ -n ${NO_PEER:-} ]] || diff <(echo "$ours") <("$python" -c "$code")
    echo "$ours"
}
