# shellcheck shell=bash
# A Wine prefix that lasts as long as the script. Source it after tests/tools.sh.

# Wine 8's cmd.exe expands a batch file's arguments a second time, which Windows does not. This
# takes Wine 10's from Debian 13, and leaves the system's own list of packages alone.
fetch_cmd() {
    local keys=/usr/share/keyrings/debian-archive-keyring.gpg
    local apt=(apt-get -qq -o "Dir::State::Lists=$1/lists" -o "Dir::Cache=$1/lists"
        -o "Dir::Etc::SourceList=$1/sources" -o Dir::Etc::SourceParts=- -o Acquire::Languages=none
        -o APT::Sandbox::User="$(id -un)")
    mkdir -p "$1/lists/partial" && cd "$1" &&
        echo "deb [signed-by=$keys] http://deb.debian.org/debian trixie main" >sources &&
        "${apt[@]}" update && "${apt[@]}" download libwine/trixie &&
        dpkg-deb --fsys-tarfile libwine_*.deb | tar xO --wildcards '*/x86_64-windows/cmd.exe' |
        # With this mark in it, Wine would load its own.
        LC_ALL=C sed 's/Wine builtin DLL/From Wine 10    /' >cmd.exe &&
        grep -q 'From Wine 10' cmd.exe && rm -r lists libwine_*.deb
}

need_wine() {
    # With no preloader, the heap of one process in some thousands lies where Wine must map a page.
    need_apt wine64 wine64-preloader gcc-mingw-w64-x86-64-win32 debian-archive-keyring
    install_once "$CACHE/wine-cmd" fetch_cmd "$CACHE/wine-cmd"
}

# start_wine: puts wine64 on PATH, with a new prefix.
start_wine() {
    local system=$SCRATCH/wine/drive_c/windows/system32
    need_wine
    export WINEPREFIX=$SCRATCH/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' LC_ALL=C.UTF-8
    unset DISPLAY
    PATH=/usr/lib/wine:$PATH
    mkdir "$WINEPREFIX"
    trap 'stop_wine $?' EXIT
    # Started here, it and its services hold no pipe that anything waits on.
    {
        wineserver64 --persistent
        wine64 wineboot --init
        wine64 winecfg -v win10
        # Unlike a variable, this holds for a process that a test starts with no environment.
        wine64 reg add 'HKCU\Software\Wine\DllOverrides' /v '*cmd.exe' /d native
    } >"$SCRATCH/wine.log" 2>&1 </dev/null
    cp --remove-destination "$CACHE/wine-cmd/cmd.exe" "$system"
    x86_64-w64-mingw32-gcc -shared -o "$system/bcryptprimitives.dll" \
        "$ROOT/tests/windows/process_prng.c" -ladvapi32
}

# stop_wine STATUS: ends the processes of this prefix, and then cleans up as any script does.
stop_wine() {
    set +e
    wineserver64 --kill
    wineserver64 --wait
    (exit "$1")
    clean_up
}
