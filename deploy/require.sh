#!/bin/sh
# Install whichever of the named programs are missing, or name the one that cannot be installed.
set -eu
PATH=$PATH:/usr/sbin # where Debian keeps nginx

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo --non-interactive "$@"; fi
}

with_apt() {
    as_root apt-get update -qq &&
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq --no-install-recommends "$1" >/dev/null || return
    # Debian starts these: Redis on the port that `make stack-up` needs, and nginx on port 80.
    case $1 in redis-server | nginx)
        if [ -d /run/systemd/system ]; then as_root systemctl disable --now "$1"; fi
    esac
}

is_there() {
    case $1 in
        curl) curl --retry-all-errors --version ;; # The guides' option came with 7.71.
        *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

for program in "$@"; do
    is_there "$program" && continue
    case $program in
        java) debian=openjdk-17-jre-headless homebrew=openjdk ;;
        mvn) debian=maven homebrew=maven ;;
        node) debian=nodejs homebrew=node ;;
        npm) debian=npm homebrew=node ;;
        tsc) debian=node-typescript homebrew=typescript ;;
        redis-server) debian=redis-server homebrew=redis ;;
        *) debian=$program homebrew=$program ;;
    esac
    echo "Installing $program" >&2
    if command -v apt-get >/dev/null; then
        with_apt "$debian" || true
    elif command -v brew >/dev/null; then
        brew install "$homebrew" || true
    fi
    if ! is_there "$program"; then
        if [ "$program" = curl ]; then program="curl 7.71 or later"; fi
        echo "error: $program is needed and could not be installed." \
            "Install it (on Debian: sudo apt-get install $debian) and try again." >&2
        exit 1
    fi
done
