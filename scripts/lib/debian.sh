# shellcheck shell=bash
# Reads other Debian suites through a private apt state, so that the host stays on its own.

# The mirror that this machine's apt uses for Debian's main archive.
debian_mirror() {
    # shellcheck disable=SC2016 # apt expands this field
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sort -u | head -n 1
}

# debian_download_source SUITE PACKAGE DIR: puts the source package's files in DIR.
# A mirror may lack some of them, so the caller checks for the ones that it needs.
debian_download_source() {
    local suite=$1 package=$2 dir=$3
    local state=$dir/apt-$suite
    mkdir -p "$state/lists/partial" "$state/cache" "$state/parts"
    echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) $suite main" >"$state/sources.list"
    local apt=(apt-get -qq
        "-oDir::Etc::SourceList=$state/sources.list" "-oDir::Etc::SourceParts=$state/parts"
        "-oDir::State::Lists=$state/lists" "-oDir::Cache=$state/cache"
        -oAcquire::Check-Valid-Until=false -oAPT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    (cd "$dir" && "${apt[@]}" source --download-only --only-source "$package") || true
}

# debian_tarball PACKAGE DIR: prints the path of upstream's tarball in trixie's source package, once it is in DIR.
debian_tarball() {
    local pattern="$2/$1_*.orig.tar.?z"
    compgen -G "$pattern" >/dev/null || debian_download_source trixie "$1" "$2" >&2
    compgen -G "$pattern"
}

# debian_share_network ROOT NAME: gives a root this machine's settings for the network, pip and conda.
# The array NAME gets the variables that its commands need.
debian_share_network() {
    local file
    for file in /etc/{hosts,resolv.conf,pip.conf,conda/.condarc,ssl/certs/ca-certificates.crt}; do
        [[ ! -e $file ]] || cmp -s "$file" "$1$file" || install -D -m 644 "$file" "$1$file"
    done
    mapfile -t "$2" < <(
        env | grep -iE '^([a-z]+_proxy|PIP_INDEX_URL|CONDA_CHANNEL_ALIAS)=' || true
        printf '%s\n' UV_PYTHON_DOWNLOADS=never {SSL_CERT_FILE,PIP_CERT}=/etc/ssl/certs/ca-certificates.crt
    )
}
