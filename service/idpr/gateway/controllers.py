"""The controller in force: loaded from a watched folder, and only ever for the stages it fits."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from idpr.errors import BadInput, IdprError, Mismatch, explaining_missing_torch
from idpr.gateway.metrics import Metrics
from idpr.policy.controller import Controller
from idpr.pools.importing.fingerprints import NOT_SERVED, is_imported
from idpr.profiles import NUMERICS, Fingerprint, Profile, differences, shipped_profiles
from idpr.settings import Settings
from idpr.stages.stage_list import StageList
from idpr.storage.controllers import MANIFEST, load_controller
from idpr.tasks import Task
from idpr.tasks.finding import BY_SHAPE

log = logging.getLogger(__name__)

ALL_SLOW = "Every request goes to the slow stage."

State = Literal["certified", "uncertified", "missing", "mismatch", "learning"]


@dataclass(frozen=True, slots=True)
class ControllerStatus:
    controller: Controller | None  # None sends every request to the slow stage
    state: State
    detail: str


def controller_folder(settings: Settings, profile: Profile) -> Path:
    """The folder named, else a shipped one unless under --learn, else one in the data folder."""
    if settings.controller:
        return settings.controller
    if settings.profile in shipped_profiles() and not settings.learn:
        package = Path(__file__).parents[1]
        for root in (package, package.parents[1]):  # a wheel's layout, and a checkout's
            folder = root / "controller_models" / profile.name
            if folder.is_dir():
                return folder
    return settings.data_dir / "controller"


class Controllers:
    """A request takes `status` once, so a reload never changes a policy under it.

    With `task`, the folder is one workload's, and a controller for another task does not fit.
    """

    def __init__(
        self, folder: Path, stage_list: StageList, metrics: Metrics, task: Task | None = None
    ) -> None:
        self._folder = folder
        self._task = task
        self._stage_list = stage_list
        self._metrics = metrics
        self._loaded: Controller | None = None
        self._seen: tuple[int, ...] | None = None
        self._lock = asyncio.Lock()
        self.status = self._judge(None)

    def start(self, strict: bool, needed: bool = True) -> None:
        """With `strict`, a controller for other stages is an error rather than a warning."""
        if self._folder.is_file():
            raise BadInput(f"{self._folder} is a file; --controller takes a controller's folder.")
        self._seen = self._stamp()
        with self._as_refusal():
            self._loaded = load_controller(self._folder) if self._seen else None
            if strict and self._loaded:
                self._require_fit(self._loaded)
            if self._loaded or needed:
                self._adopt(self._judge(self._loaded))

    async def reload(self) -> None:
        """Put the folder's controller in force, or raise and keep the old one."""
        async with self._lock:
            self._seen = self._stamp()
            try:
                with self._as_refusal():
                    controller = await asyncio.to_thread(load_controller, self._folder)
                    self._require_fit(controller)
                    status = self._judge(controller)
            except IdprError as error:
                self._metrics.reloads("refused").inc()
                log.error("The new controller was refused, and nothing has changed. %s", error)
                raise
            self._loaded = controller
            self._metrics.reloads("loaded").inc()
            self._adopt(status)

    @property
    def has_files(self) -> bool:
        return self._stamp() is not None

    def changed(self) -> bool:
        return self._stamp() not in (None, self._seen)

    def recheck(self) -> None:
        """Follow a change in what the workers run."""
        status = self._judge(self._loaded)
        if status.detail != self.status.detail:
            self._adopt(status)

    @contextmanager
    def _as_refusal(self) -> Iterator[None]:
        """A folder can hold anything, so whatever goes wrong in reading it is its fault."""
        try:
            with explaining_missing_torch():
                yield
        except IdprError:
            raise
        except Exception as error:
            raise BadInput(
                f"The controller in {self._folder} cannot be read ({type(error).__name__}: "
                f"{error!s:.200}). Fit or copy it again."
            ) from error

    def _require_fit(self, controller: Controller) -> None:
        if misfit := self._misfit(controller):
            raise Mismatch(misfit)

    def _judge(self, controller: Controller | None) -> ControllerStatus:
        remedy = (
            f"{ALL_SLOW} To fit a controller, run `idpr collect PROBLEMS "
            "--out POOL` and `idpr fit POOL --out FOLDER`, and serve with `--controller FOLDER`."
        )
        if controller is None:
            return ControllerStatus(
                None, "missing", f"There is no controller for these stages. {remedy}"
            )
        if misfit := self._misfit(controller):
            return ControllerStatus(None, "mismatch", f"{misfit} {ALL_SLOW}")
        if outdated := controller.outdated(self._task or self._stage_list.task):
            return ControllerStatus(controller, "uncertified", outdated)
        if found := differences(controller.fingerprints, self._current(controller), NUMERICS):
            detail = f"The controller runs with no certificate, as {'; '.join(found)}."
            return ControllerStatus(controller, "uncertified", detail)
        state: State = "certified" if controller.certified else "uncertified"
        return ControllerStatus(controller, state, controller.summary)

    def _misfit(self, controller: Controller) -> str:
        if self._task and controller.policy.task != self._task.name:
            return (
                f"The controller in {self._folder} was fitted for the task "
                f"{controller.policy.task}, and its workload has the task {self._task.name}. "
                "Name another controller, or fit one for that task."
            )
        fitted, served = controller.policy.task, self._stage_list.task.name
        if self._task is None and fitted not in (served, *BY_SHAPE):
            return (
                f"The controller was fitted for the task {fitted}, and the service has the task "
                f"{served}: start it with `--task {fitted}`."
            )
        if any(map(is_imported, controller.fingerprints)):
            return NOT_SERVED
        found = differences(controller.fingerprints, self._current(controller))
        if not found:
            return ""
        return (
            f"The controller was fitted for other stages: {'; '.join(found)}. Name their profile, "
            "or record its pool with these (`idpr collect --out POOL`) and fit it again."
        )

    def _current(self, controller: Controller) -> list[Fingerprint]:
        """A worker that has not answered yet is taken to run what it ran for the recording."""
        recorded = {each.stage: each for each in controller.fingerprints}
        current = []
        for stage, now in zip(self._stage_list.all, self._stage_list.fingerprints, strict=True):
            old = recorded.get(now.stage)
            if old and stage.spec.worker not in self._stage_list.engines:
                now = replace(now, model=old.model, engine=old.engine, dtype=old.dtype)
            current.append(now)
        return current

    def _adopt(self, status: ControllerStatus) -> None:
        self.status = status
        log.log(logging.INFO if status.state == "certified" else logging.WARNING, status.detail)

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            found = (self._folder / MANIFEST).stat()
        except PermissionError:
            return (0,)  # there may be one, and loading it will say what is in the way
        except OSError:
            return None
        return found.st_ino, found.st_mtime_ns, found.st_size
