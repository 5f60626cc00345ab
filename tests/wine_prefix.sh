# shellcheck shell=bash
# Sourced from the checkout's root. Starts Wine in a prefix of the windows preset, until the script exits.
export WINEPREFIX="$PWD/build-windows/wine" WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' LC_ALL=C.UTF-8
mkdir -p "$WINEPREFIX"
wineserver --persistent
trap 'wineserver --kill' EXIT
wine wineboot --init >/dev/null 2>&1
