#!/bin/sh
# Install the checkout in .venv, with the extras named in $1. An existing .venv is added to.
set -eu
python=${PYTHON:-python3}

if [ ! -x .venv/bin/python ]; then
    if ! "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        echo "error: Python 3.11 or later is needed, with its venv module" \
            "(on Debian: python3-venv). Name yours with: make PYTHON=python3.12 ..." >&2
        exit 1
    fi
    "$python" -m venv .venv
fi

# uv installs many times faster than pip, but reads neither pip's settings nor the system's
# certificates unless it is told to.
if [ ! -x .venv/bin/uv ]; then
    .venv/bin/python -m pip --version >/dev/null 2>&1 || .venv/bin/python -m ensurepip >/dev/null
    .venv/bin/python -m pip install --quiet --disable-pip-version-check uv
fi
pip_setting() {
    .venv/bin/python -m pip config get "install.$1" 2>/dev/null ||
        .venv/bin/python -m pip config get "global.$1" 2>/dev/null || true
}
index=${UV_DEFAULT_INDEX:-${PIP_INDEX_URL:-$(pip_setting index-url)}}
certificates=${SSL_CERT_FILE:-${PIP_CERT:-$(pip_setting cert)}}
[ -z "$index" ] || export UV_DEFAULT_INDEX="$index"
[ -z "$certificates" ] || export SSL_CERT_FILE="$certificates"
export UV_SYSTEM_CERTS=true UV_HTTP_TIMEOUT="${UV_HTTP_TIMEOUT:-300}"

echo "Installing learnstream${1:+[$1]} in .venv" >&2
.venv/bin/uv pip install --quiet --compile-bytecode --python .venv/bin/python --editable ".${1:+[$1]}"
