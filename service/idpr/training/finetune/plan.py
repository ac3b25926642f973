"""Decide what a tuning does, and refuse one that makes no sense before any weights load."""

from dataclasses import dataclass
from pathlib import Path

from idpr.errors import BadInput
from idpr.models.tuning_record import Method
from idpr.pools.headers import Header
from idpr.pools.importing.fingerprints import is_imported
from idpr.pools.store import Pool
from idpr.pools.tuned import TUNING_SHARE, TunedProblems, set_aside, tuned_problems
from idpr.profiles import (
    GENERATION,
    Engine,
    Fingerprint,
    Profile,
    StageSpec,
    differences,
    load_profile,
    shipped_profiles,
)
from idpr.tasks import Task, load_task
from idpr.tasks.judged import JudgedTask
from idpr.training.finetune.lessons import LEAST_LESSONS, Lesson, lessons_of
from idpr.training.finetune.wording import AnswerFrame, answer_frames, with_calculations

EPOCHS: dict[Method, float] = {"sft": 1.0, "grpo": 1.0}
LEARNING_RATES: dict[Method, float] = {"sft": 5e-4, "grpo": 5e-5}


@dataclass(frozen=True, slots=True)
class TuningOptions:
    model: str
    method: Method = "sft"
    epochs: float | None = None
    learning_rate: float | None = None
    seed: int = 0
    bare_answers: bool = False  # never teach a calculation

    def schedule(self, method: Method) -> tuple[float, float]:
        """Give the epochs and the learning rate; an SFT before GRPO keeps its defaults."""
        if method != self.method:
            return EPOCHS[method], LEARNING_RATES[method]
        return self.epochs or EPOCHS[method], self.learning_rate or LEARNING_RATES[method]


@dataclass(frozen=True, slots=True)
class TuningPlan:
    options: TuningOptions
    header: Header
    stage: StageSpec
    lessons: list[Lesson]
    frames: list[AnswerFrame]
    problems: TunedProblems  # with those of earlier rounds


def plan_tuning(
    folder: Path, pool: Pool, profile: Profile, task: Task, options: TuningOptions
) -> TuningPlan:
    if options.method == "grpo" and isinstance(task, JudgedTask):
        raise BadInput(
            "GRPO has to grade each new draft, which for the task judged only a judge can: "
            "use --method sft."
        )
    stage, chosen = profile.drafts[0], set_aside(pool.problems.values(), task)
    lessons = lessons_of(pool, chosen, task, stage, load_task(profile.task))
    if len(lessons) < LEAST_LESSONS:
        raise BadInput(
            f"The pool is too small to tune on: of the {TUNING_SHARE:.0%} of its problems that are "
            f"set aside for that, {len(lessons)} have a known right answer for the task "
            f"{task.name}. At least {LEAST_LESSONS} are needed, and some hundreds to gain anything."
        )
    frames = answer_frames(stage, lessons, _is_recording_of(stage, pool.header.fingerprints[0]))
    if not options.bare_answers:
        frames = with_calculations(frames, lessons)
    # Drafts from before this tuning, of a model that knew no problem, stay good for any fit.
    untuned_drafts = () if pool.tuned else pool.header.fingerprints[:-1]
    problems = tuned_problems(folder, pool.header) | TunedProblems(
        keys=frozenset(key for keys in chosen.values() for key in keys),
        untuned=frozenset(each.revision for each in untuned_drafts if each.revision),
    )
    return TuningPlan(options, pool.header, stage, lessons, frames, problems)


def recorded_profile(header: Header) -> str:
    """Name the shipped profile that a pool was recorded with."""
    if is_imported(header.fingerprints[0]):
        return "pair"
    for name in shipped_profiles():
        stages = load_profile(name).stages
        if len(stages) == len(header.fingerprints) and all(
            map(_is_recording_of, stages, header.fingerprints)
        ):
            return name
    raise BadInput(
        "The pool was not recorded with a shipped profile: name yours with --profile, as its first "
        "stage's prompt is what the model is taught."
    )


def _is_recording_of(stage: StageSpec, recorded: Fingerprint) -> bool:
    """The model may be any."""
    own = Fingerprint.of(stage, Engine(recorded.model, recorded.engine, recorded.dtype, 0))
    return not differences([recorded], [own], GENERATION)
