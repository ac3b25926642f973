"""Find and read a profile file."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from idpr.errors import BadInput, explain
from idpr.profiles.stages import Profile

SHIPPED = Path(__file__).parent


def shipped_profiles() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def load_profile(name_or_file: str) -> Profile:
    """Read a shipped profile by its name, or any other by its path."""
    shipped = shipped_profiles()
    path = SHIPPED / f"{name_or_file}.toml" if name_or_file in shipped else Path(name_or_file)
    if not path.is_file():
        raise BadInput(f"No profile {name_or_file}: name a TOML file or {', '.join(shipped)}.")
    try:
        return Profile.model_validate(
            {"name": path.stem, **tomllib.loads(path.read_text("utf-8-sig"))}
        )
    except ValidationError as error:
        raise BadInput(f"{path}: {explain(error.errors())}.") from None
    except (OSError, ValueError) as error:
        raise BadInput(f"{path} cannot be read as TOML: {error}.") from None
