"""What a learning workload serves and draws, as the learner's last step left it."""

from dataclasses import dataclass

from idpr.errors import BadInput
from idpr.gateway.controllers import ControllerStatus
from idpr.policy.controller import Controller
from idpr.profiles import Fingerprint
from idpr.storage.controllers import DAMAGE
from idpr.storage.tensor_json import TensorRecord
from idpr.training.online.progress import LearningProgress


@dataclass(frozen=True, slots=True)
class ServingPlan:
    """The controller and the shares to draw, which hold for these stages and this task alone."""

    fingerprints: tuple[Fingerprint, ...]
    task: str
    progress: LearningProgress
    controller: Controller | None = None
    judge: str | None = None  # the models whose verdicts it rests on
    latest: float = 0.0  # when the last audit that the step saw had ended

    @property
    def status(self) -> ControllerStatus:
        if self.controller is None:
            return ControllerStatus(None, "learning", self.progress.why)
        return ControllerStatus(self.controller, "certified", self.controller.summary)

    @property
    def share(self) -> float:
        """Of the requests that are to be run by every stage."""
        return self.progress.audit_share if self.controller else self.progress.shadow_share

    def packed(self) -> bytes:
        return TensorRecord.of(self).packed()

    @classmethod
    def unpacked(cls, packed: bytes) -> "ServingPlan":
        try:
            return TensorRecord.unpacked(packed).as_type(cls)
        except DAMAGE as error:
            raise BadInput(f"A learnt controller cannot be read: {error!s:.200}.") from None
