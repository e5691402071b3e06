# What the bindings' checks share. Each works in a folder outside the checkout, which is removed at the end.
# PROFILE is cargo's: `dev` builds in a fraction of the time.
# shellcheck shell=bash
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PROFILE=${PROFILE:-dev}
tools=$root/target/tools
work=$(mktemp -d)
children=()
trap 'kill "${children[@]}" 2>/dev/null || true; rm -rf "$work"' EXIT

step() {
    printf '\n-- %d s: %s\n' $SECONDS "$1"
}

# Installs Debian's packages, if the command in $1 is missing.
need() {
    command -v "$1" >/dev/null && return
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${@:2}"
}

# Runs a command in the background, with its output in the file $1. Its id is then in $!.
spawn() {
    "${@:2}" >"$1" 2>&1 &
    children+=($!)
}

# Waits until the file $1 has a line that matches $2.
await() {
    for _ in $(seq 900); do
        grep -qE "$2" "$1" && return
        sleep 0.1
    done
    cat "$1"
    echo "No line of $1 matches: $2" >&2
    return 1
}

free_port() {
    python3 -c 'import socket; s = socket.socket(type=socket.SOCK_DGRAM); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# Fails unless each of the files has a line that says `agreed` and a checksum, and all have the same.
require_one_checksum() {
    local file
    for file in "$@"; do
        await "$file" ', agreed, checksum [0-9a-f]{16}'
    done
    grep -hE ', agreed, checksum' "$@"
    [[ $(grep -hoE 'checksum [0-9a-f]{16}' "$@" | sort -u | wc -l) == 1 ]]
}

# Sets `room_server`. QUICKMARCH may name a `quickmarch` command that is built already.
start_room_server() {
    if [[ ! ${QUICKMARCH:-} ]]; then
        cargo build --locked --manifest-path "$root/Cargo.toml" --package quickmarch-cli
        QUICKMARCH=$root/target/debug/quickmarch
    fi
    spawn "$work/server.log" "$QUICKMARCH" serve --listen 127.0.0.1:0
    await "$work/server.log" '^listening on '
    room_server=ws://$(sed -n 's/^listening on //p' "$work/server.log")
    export room_server
}

# Installs the C library into $work/prefix.
install_c_library() {
    need cmake cmake make
    need pkg-config pkg-config
    cmake -S "$root/bindings/c" -B "$work/build" -DQUICKMARCH_PROFILE="$PROFILE" -DCMAKE_INSTALL_LIBDIR=lib >/dev/null
    cmake --build "$work/build"
    cmake --install "$work/build" --prefix "$work/prefix" >/dev/null
    export PKG_CONFIG_PATH=$work/prefix/lib/pkgconfig
}

# Compiles C sources into the program $1, against the installed shared library.
compile_c() {
    local flags
    read -ra flags < <(pkg-config --cflags --libs quickmarch)
    cc -std=c11 -Wall -Wextra -Wpedantic -Wconversion -Werror -o "$@" "${flags[@]}" -Wl,-rpath,"$work/prefix/lib"
}

# Puts a .NET SDK on the PATH: the user's, or else conda-forge's.
get_dotnet() {
    export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1
    export DOTNET_GENERATE_ASPNET_CERTIFICATE=false MSBUILDDISABLENODEREUSE=1 UseSharedCompilation=false
    export NUGET_PACKAGES=$work/nuget
    command -v dotnet >/dev/null && return
    if [[ ! -x $tools-dotnet/lib/dotnet/dotnet ]]; then
        command -v micromamba >/dev/null || { echo "Install the .NET 8 SDK, or micromamba." >&2 && return 1; }
        micromamba create -qy -p "$tools-dotnet" --override-channels -c conda-forge dotnet-sdk=8
    fi
    export DOTNET_ROOT=$tools-dotnet/lib/dotnet PATH=$tools-dotnet/lib/dotnet:$PATH
}

# Sets GODOT: the user's, or else Debian's.
get_godot() {
    GODOT=${GODOT:-$(command -v godot || command -v godot4 || "$root/bindings/godot/unpack-godot" "$tools-godot")}
    export GODOT XDG_DATA_HOME=$work/data XDG_CONFIG_HOME=$work/config
}

# Copies the Godot project $1 to $2, drops the add-on into it, and has the editor import it.
new_godot_project() {
    cp -r "$1" "$2"
    "$root/bindings/godot/package" "$2"
    # A headless editor crashes on exit if it has only just discovered an extension, whichever that is.
    mkdir "$2/.godot"
    echo res://addons/quickmarch/quickmarch.gdextension >"$2/.godot/extension_list.cfg"
    "$GODOT" --headless --path "$2" --import >"$work/import.log" 2>&1 || { cat "$work/import.log" && return 1; }
}

# Builds the C# files that follow as a fresh project in $1, on the packages in $work/packages. It is then $1/out/Game.dll.
new_dotnet_project() {
    mkdir "$1"
    cp "${@:2}" "$root"/bindings/dotnet/{example/Game.csproj,Directory.Build.props} "$1"
    dotnet build "$1" --configuration Release --output "$1/out" --source "$work/packages/nuget" --disable-build-servers --verbosity quiet
}
