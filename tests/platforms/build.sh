#!/bin/bash
# build.sh arm|windows FOLDER PYTHON: make FOLDER/python, which runs an emulated Python that has cdrate.
# It needs x86-64 Debian with micromamba and the packages that docs/development.md lists.
set -euo pipefail
platform=$1 folder=$(realpath -m "$2") python=$3
repository=$(realpath "$(dirname "$0")/../..")
version=3.11.15
mkdir -p "$folder"

make_python() {
    micromamba create --yes --quiet --no-rc --override-channels --channel conda-forge \
        --platform "$1" --prefix "$folder/base" "python=$version" > /dev/null
}

# install TARGET PIP-OPTIONS...: bytecode is compiled here, as that is slow under emulation.
install() {
    "$python" -m pip install --quiet --no-warn-conflicts --upgrade --only-binary :all: \
        --python-version $version --constraint "$repository/constraints.txt" --target "$@"
}

arm() {
    packages=$folder/base/lib/python3.11/site-packages
    [ -x "$folder/python" ] && return
    make_python linux-aarch64
    # Installing this package would register its emulators with the kernel.
    (cd "$folder" && apt-get download -qq qemu-user-static && dpkg -x qemu-user-static*.deb qemu)
    install "$packages" --platform manylinux2014_aarch64 \
        $(printf -- '--platform manylinux_2_%s_aarch64 ' {17..34}) "$wheel"
    cat > "$folder/python" <<END
#!/bin/sh
export NUMBA_CPU_NAME=apple-m1 NUMBA_CPU_FEATURES= OPENBLAS_CORETYPE=NEOVERSEN1
exec "$folder/qemu/usr/bin/qemu-aarch64-static" -cpu max,sve=off,sme=off,pauth=off \\
    -L /usr/aarch64-linux-gnu -0 "$folder/python" "$folder/base/bin/python3.11" "\$@"
END
}

windows() {
    venv="$folder/José Doe/venv"
    packages=$venv/Lib/site-packages
    [ -x "$folder/python" ] && return
    make_python win-64
    rm -rf "$folder/base/lib" "$folder/base/bin"
    cat > "$folder/wine" <<END
#!/bin/sh
export WINEPREFIX="$folder/prefix" WINEDEBUG=-all LC_ALL=C.UTF-8
export WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe=;ucrtbase=n,b'
exec "\$@"
END
    chmod +x "$folder/wine"
    "$folder/wine" winecfg -v win10 > /dev/null 2>&1
    # Wine lacks this library, which pydantic needs.
    printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' > "$folder/prng.def"
    x86_64-w64-mingw32-ld --shared --entry 0 "$folder/prng.def" \
        -o "$folder/prefix/drive_c/windows/system32/bcryptprimitives.dll"
    "$folder/wine" wine "$folder/base/python.exe" -m venv --without-pip "Z:$venv" < /dev/null 2>&1 | cat
    install "$packages" --platform win_amd64 "$wheel" colorama tzdata
    # Dask waits for the clock to repeat a value, which it does only on real Windows.
    printf 'import time\n\nexact = time.time\ntime.time = lambda: int(exact() * 64) / 64\n' > "$packages/sitecustomize.py"
    "$folder/wine" wineserver --wait
    printf '#!/bin/sh\nexec "%s/wine" wine "%s/Scripts/python.exe" "$@"\n' "$folder" "$venv" > "$folder/python"
}

rm -rf "$folder/wheel"
"$python" -m pip wheel --quiet --no-deps --wheel-dir "$folder/wheel" "$repository"
wheel=$(echo "$folder"/wheel/*.whl)
"$platform"
install "$packages" --no-deps "$wheel"
chmod +x "$folder/python"
