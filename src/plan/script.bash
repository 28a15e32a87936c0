# shellcheck shell=bash disable=SC2154,SC2317,SC2329
shopt -s nullglob
# shellcheck disable=SC2034 # for a component that downloads
mapfile -t proxies < <(env | grep -iE '^[a-z]+_proxy=')
step() { echo "== $1" >&2; }
fail() { echo "error: $1" >&2; exit 1; }
empty() { rm -rf "$1" && mkdir -p "$1"; }
link() { mkdir -p "${2%/*}" && ln -sfn "$1" "$2"; }
link_missing() { # OWN INTO FOLDER...
    local folder path name
    empty "$2"
    for folder in "${@:3}"; do
        for path in "$folder"/[!_]*; do
            name=${path##*/} && name=${name/%.so.*/.so}
            [[ ! -e $path || -e $1/$name || -e $2/$name ]] || ln -s "$path" "$2/$name"
        done
    done
}
clear_outputs() { # A link goes first, since it may lead to somebody's own files.
    find "$1" -maxdepth 1 -type l \( -name build -o -name dist \) -delete
    rm -rf "$1"/dist/*.whl "$1"/build/lib.* "$1"/build/bdist.*
}

claim() { # WORK: marks the folder, so that `wheelkiln clean` knows it.
    mkdir -p "$1"
    [[ -e $1/wheelkiln-work.json || -z $(ls -A "$1") ]] || fail "$1 holds files that wheelkiln did not make"
    echo '{"format":1}' >"$1/wheelkiln-work.json"
}

clone() { # URL REF DIR
    git init --quiet "$3"
    git -C "$3" remote add origin "$1"
    if git -C "$3" fetch --quiet --depth=1 origin "refs/tags/$2:refs/tags/$2" 2>/dev/null ||
        git -C "$3" fetch --quiet --depth=1 origin "$2"; then
        git -C "$3" checkout --quiet FETCH_HEAD
    else
        git -C "$3" fetch --quiet origin && git -C "$3" checkout --quiet "$2"
    fi
    local files=user
    [[ $1 != /* && $1 != file:* ]] || files=always
    git -C "$3" -c protocol.file.allow=$files submodule update --quiet --init --recursive --depth=1 --jobs=8
}

take() { # FOLDER|ARCHIVE|WHEEL DIR [LEFT_OUT...]
    local from=$1 into=$2 top
    shift 2
    mkdir -p "$into"
    if [[ -d $from ]]; then
        tar -C "$from" --anchored --no-wildcards "${@/#/--exclude=}" --exclude-tag-all=CMakeCache.txt \
            --exclude-tag-all=pyvenv.cfg --exclude-tag-all=wheelkiln-work.json -cf - . |
            tar -C "$into" --no-same-owner -xf -
        return
    fi
    case $from in
        *.whl) cp "$from" "$into" ;;
        *.zip) "$python" -m zipfile -e "$from" "$into" ;;
        *) tar -C "$into" --no-same-owner -xf "$from" ;;
    esac
    top=$into/$(ls -A "$into")
    if [[ -d $top ]]; then
        mv "$top" "$into.top" && rmdir "$into" && mv "$into.top" "$into"
    fi
}

retrieve() { # URL SHA256 FILE
    mkdir -p "${3%/*}"
    "$python" -c 'import sys, urllib.request; urllib.request.urlretrieve(*sys.argv[1:])' "$1" "$3"
    [[ -z $2 || $(sha256sum <"$3") == "$2 "* ]] || fail "$1 does not have the expected checksum"
}

download() { # URL SHA256 DIR
    local name=${1%%\?*}
    local file=${3%/*}/${name##*/}
    retrieve "$1" "$2" "$file"
    take "$file" "$3"
}

download_sdist() { # NAME==VERSION DIR
    "$python" -m pip download --no-deps --no-binary "${1%%[<>=!~]*}" --dest "$2.sdist" "$1"
    take "$2.sdist"/* "$2"
}

edit() { # FILE text|pattern FIND REPLACE
    "$python" -c '
import os, pathlib, re, sys
path = pathlib.Path(sys.argv[1])
find, replace = map(os.fsencode, sys.argv[3:])
text, count = re.subn(find if sys.argv[2] == "pattern" else re.escape(find), lambda _: replace, path.read_bytes())
if not count:
    sys.exit("error: an edit of %s matches nothing" % path)
path.write_bytes(text)' "$@"
}

collect() { # FROM TO required|optional
    local wheels=("$1"/*.whl)
    empty "$2"
    if ((${#wheels[@]})); then
        mv "${wheels[@]}" "$2"
    elif [[ $3 == required ]]; then
        fail "the build left no wheel in $1"
    fi
}

publish() { # FROM OUT
    local wheel name old
    mkdir -p "$2"
    for wheel in "$1"/*.whl; do
        name=${wheel##*/}
        cp "$wheel" "$2/.wheelkiln-partial-$$"
        for old in "$2/${name%%-*}"-*.whl; do
            mkdir -p "$2/superseded" && mv --backup=numbered "$old" "$2/superseded"
        done
        mv "$2/.wheelkiln-partial-$$" "$2/$name"
        (cd "$2" && sha256sum -- *.whl >SHA256SUMS)
    done
}
