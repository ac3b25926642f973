"""An export's files for the browser: our scripts, and the libraries that the user's npm fetches."""

import shutil
import subprocess
import tarfile
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from idpr.errors import BadInput, WorkerError
from idpr.exits.loading import is_export
from idpr.files import atomic_file

SCRIPTS = files("idpr.exits.export") / "web"
VENDOR = "vendor"
# What is taken from each package, and its name here; not every web server knows `.mjs`.
PACKAGES = {
    "onnxruntime-web@1.31.1": {
        "dist/ort.wasm.bundle.min.mjs": "onnxruntime.js",
        "dist/ort-wasm-simd-threaded.wasm": "onnxruntime.wasm",
    },
    "@huggingface/tokenizers@0.2.0": {
        "dist/tokenizers.min.mjs": "tokenizers.js",
        "LICENSE": "tokenizers-license.txt",
    },
}
NPM_SECONDS = 300


def check_room(folder: Path) -> None:
    """Refuse to replace a page or a script that no export wrote."""
    for name in (*(script.name for script in SCRIPTS.iterdir()), VENDOR):
        if (folder / name).exists() and not is_export(folder):
            raise BadInput(f"{folder} has its own {name}: give --out a new folder.")


def write_scripts(folder: Path) -> None:
    _write(folder, {script.name: script.read_bytes() for script in SCRIPTS.iterdir()})


def write_libraries(folder: Path) -> None:
    """`npm pack` only downloads: it installs nothing, and runs no package's scripts."""
    npm = shutil.which("npm")
    if npm is None:
        raise WorkerError("npm, which comes with Node.js, is not on PATH.")
    libraries = {}
    for package, wanted in PACKAGES.items():
        with TemporaryDirectory() as scratch, tarfile.open(_pack(npm, package, scratch)) as archive:
            for member in archive:
                name = wanted.get(member.name.removeprefix("package/"))
                file = archive.extractfile(member) if name else None
                if name and file:
                    libraries[name] = file.read()
    _write(folder / VENDOR, libraries)


def _pack(npm: str, package: str, scratch: str) -> Path:
    command = [npm, "pack", package, "--ignore-scripts", "--prefer-offline", "--loglevel=error"]
    try:
        subprocess.run(
            command, cwd=scratch, capture_output=True, text=True, check=True, timeout=NPM_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise WorkerError(f"npm did not fetch {package} in {NPM_SECONDS} seconds.") from None
    except subprocess.CalledProcessError as error:
        cause = error.stderr.strip().partition("\n")[0]
        raise WorkerError(f"npm cannot fetch {package} ({cause}).") from None
    [archive] = Path(scratch).glob("*.tgz")
    return archive


def _write(folder: Path, contents: Mapping[str, bytes]) -> None:
    for name, data in contents.items():
        with atomic_file(folder / name) as file:
            file.write(data)
