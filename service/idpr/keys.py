"""Secrets, which come from the environment or from files, and never from flags."""

import os
from pathlib import Path

from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from idpr.errors import BadInput
from idpr.profiles import WorkerName


class Keys(BaseSettings):
    """IDPR_API_KEY and so on; IDPR_API_KEY_FILE names a file that holds the key instead."""

    model_config = SettingsConfigDict(env_prefix="IDPR_", env_ignore_empty=True, frozen=True)

    api_key: SecretStr | None = None
    admin_key: SecretStr | None = None
    fast_key: SecretStr | None = None
    slow_key: SecretStr | None = None

    @classmethod
    def load(cls) -> "Keys":
        variables = {name: f"IDPR_{name.upper()}" for name in cls.model_fields}
        files = {name: os.environ.get(f"{each}_FILE") for name, each in variables.items()}
        keys = cls(**{name: _read(Path(file)) for name, file in files.items() if file})
        for name, variable in variables.items():
            key = reveal(getattr(keys, name))
            if key and not (key.isascii() and key.isprintable() and " " not in key):
                raise BadInput(f"{variable} must be printable ASCII with no spaces.")
        if keys.api_key and keys.api_key == keys.admin_key:
            raise BadInput("IDPR_ADMIN_KEY must differ from IDPR_API_KEY, which every app holds.")
        return keys

    @property
    def workers(self) -> dict[WorkerName, str | None]:
        return {"fast": reveal(self.fast_key), "slow": reveal(self.slow_key)}


def reveal(key: SecretStr | None) -> str | None:
    return key.get_secret_value() if key else None


def _read(file: Path) -> SecretStr:
    try:
        key = file.read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise BadInput(f"The key file {file} cannot be read: {error.strerror}.") from None
    if not key:
        raise BadInput(f"The key file {file} is empty.")
    return SecretStr(key)
