"""Find and download the Parquet files of a Hugging Face data set."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from idpr.errors import BadInput

NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?::[\w.-]+){0,2}")
CONVERTED = "refs/convert/parquet"  # the hub's own Parquet copy of a data set in another format
USUAL_CONFIGS = ("default", "main", "math", "all")

_SPLIT = re.compile(r"(?<![a-z])(?:train|test|validation|valid|val|dev|eval)(?![a-z])")
_SPLIT_FOLDER = re.compile(rf"(?:partial-)?{_SPLIT.pattern}")
_NAMELESS = re.compile(r"\d*|data|dataset|shard|part|chunk")
_SHARD = re.compile(r"(?:-\d+-of-\d+.*|[-_]\d+)$")


def dataset_files(source: str) -> Iterator[tuple[Path, str]]:
    """Yield each file of OWNER/NAME[:CONFIG][:SPLIT] with its name, downloading it when reached."""
    import huggingface_hub as hub

    repo, *wanted = source.split(":")
    with _reported(repo):
        for revision in (None, CONVERTED):
            listed = hub.list_repo_files(repo, repo_type="dataset", revision=revision)
            files = sorted(file for file in listed if file.endswith(".parquet"))
            if files:
                break
    for file in choose_files(repo, files, wanted):
        with _reported(repo):
            path = hub.hf_hub_download(repo, file, repo_type="dataset", revision=revision)
        yield Path(path), f"{repo}/{file}"


def choose_files(repo: str, files: list[str], wanted: list[str]) -> list[str]:
    """Pick one split of one config; a single wanted name may be either."""
    parts: dict[tuple[str, str], list[str]] = {}
    for file in files:
        parts.setdefault(_part(file), []).append(file)
    configs = {config for config, _ in parts}
    split: str | None
    if len(wanted) == 2:
        config, split = wanted
    elif wanted and wanted[0] in configs:
        config, split = wanted[0], None
    else:
        usual = configs if len(configs) == 1 else [c for c in USUAL_CONFIGS if c in configs]
        config, split = next(iter(usual), ""), wanted[0] if wanted else None
    offered = [name for owner, name in parts if owner == config]
    if split is None:
        # A lone file whose name says nothing is the whole set, as the hub's own library has it.
        is_unnamed = len(offered) == 1 and not _SPLIT.search(offered[0])
        split = offered[0] if is_unnamed else "train"
    if split not in offered and f"partial-{split}" in offered:
        raise BadInput(
            f"The hub has converted only a part of the {split} split of {repo}. "
            f"To read that part, name {repo}:{config}:partial-{split}."
        )
    if split not in offered:
        listed = ", ".join(f"{repo}:{config}:{split}" for config, split in sorted(parts)[:12])
        raise BadInput(f"Name the config and split of {repo} to read. It has: {listed or 'none'}.")
    return parts[config, split]


def _part(file: str) -> tuple[str, str]:
    """Read the config and the split, which a folder or the file's own name may give."""
    path = PurePosixPath(file)
    folders = [folder for folder in path.parent.parts if folder != "data"]
    name = _SHARD.sub("", path.stem)
    in_folder = [at for at, folder in enumerate(folders) if _SPLIT_FOLDER.fullmatch(folder)]
    inside = _SPLIT.search(name)
    if in_folder:  # "data/train/shard_0.parquet"
        folders, split = folders[: in_folder[-1]], folders[in_folder[-1]]
    elif path.stem.isdigit() and folders:  # "main/socratic/0000.parquet"
        split = folders.pop()
    elif inside and inside.start() > 0 and inside.end() == len(name):
        folders, split = folders or [name[: inside.start() - 1]], inside[0]  # "gsm8k_test.parquet"
    elif _NAMELESS.fullmatch(name):
        split = "train"
    else:  # "main/train-00000-of-00001.parquet"
        split = name
    return "-".join(folders) or "default", split


@contextmanager
def _reported(repo: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        cause = str(error).strip().partition("\n")[0]
        raise BadInput(
            f"{repo} is not a file, and no Hugging Face data set of that name can be read: {cause}"
        ) from error
