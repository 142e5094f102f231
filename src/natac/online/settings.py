"""Each algorithm's settings, and how it samples. Kept apart so that `--help` needs no JAX."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal, Self

from natac.errors import NatacError
from natac.settings import (
    COUNT,
    COUNT_OR_ZERO,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    SWITCH,
    WIDTHS,
    Flag,
    Kind,
    Settings,
    one_of,
    or_auto,
)
from natac.simulators.sampling import Sampling

# An alias for each setting whose default differs between algorithms.
Gamma = Annotated[float, Flag(FRACTION, "discount factor")]
FirstGamma = Annotated[float, Flag(FRACTION, "a --gamma above this starts here, and rises")]
COPIES = Kind("a whole number from 1 to 65,536", COUNT.convert, lambda n: 1 <= n <= 2**16)
Envs = Annotated[int, Flag(COPIES, "copies of the environment, shared out among the workers")]
BatchSize = Annotated[int, Flag(COUNT, "samples kept per update (per phase, if there are two)")]
Hidden = Annotated[tuple[int, ...], Flag(WIDTHS, "widths of the policy's hidden layers")]
CriticHidden = Annotated[tuple[int, ...], Flag(WIDTHS, "widths of the critic's hidden layers")]
InitialStd = Annotated[
    float | Literal["auto"],
    Flag(or_auto(POSITIVE), "starting noise of Box actions, in half-ranges; auto is 0.4 to 1"),
]
LearnStd = Annotated[bool, Flag(SWITCH, "whether that noise is learned")]
Clip = Annotated[float, Flag(POSITIVE, "limit on a normalised observation")]
Drop = Annotated[
    int | Literal["auto"],
    Flag(or_auto(COUNT), "learn from one of every M samples; auto measures autocorrelation"),
]
GaeLambda = Annotated[float, Flag(FRACTION, "λ of the advantage estimate; 1 is Monte Carlo")]
LambdaRise = Annotated[float, Flag(FRACTION, "how much lower λ starts; it rises for ⅓ of the run")]
ScaleRewards = Annotated[bool, Flag(SWITCH, "divide rewards by the spread of the return")]
CriticInit = Annotated[
    str,
    Flag(one_of("orthogonal", "normal", "zero"), "the critic's first weights; zero is its output"),
]
CriticNorm = Annotated[bool, Flag(SWITCH, "the critic has normalised ReLU layers, not tanh")]
CriticStepSize = Annotated[float, Flag(POSITIVE, "the critic's step size")]
CriticDecay = Annotated[float, Flag(NON_NEGATIVE, "L2 penalty on the critic's weights")]
CriticEpochs = Annotated[int, Flag(COUNT, "the critic's passes over each batch")]
CriticMinibatch = Annotated[int, Flag(COUNT, "samples per step of the critic")]
FinalShare = Annotated[float, Flag(FRACTION, "the policy's step falls linearly to this share")]
StepSize = Annotated[float, Flag(POSITIVE, "the policy's step size")]
Kl = Annotated[float, Flag(POSITIVE, "KL divergence that sizes a policy step; damping shortens it")]
Damping = Annotated[
    float | Literal["auto"],
    Flag(or_auto(POSITIVE), "added to the Fisher matrix's diagonal; auto is 0.05, or 0.2 for Box"),
]
EntropyBonus = Annotated[
    float, Flag(NON_NEGATIVE, "worth of discrete actions' entropy, in advantages; it falls to 0")
]
EntropyCost = Annotated[
    float, Flag(NON_NEGATIVE, "the opposite, rising from 0, so that the policy ends up decided")
]
CgSteps = Annotated[int, Flag(COUNT, "conjugate-gradient steps")]
LimitHorizon = Annotated[
    bool, Flag(SWITCH, "1 / (1 − γ) is at most the time limit, unless you give --gamma")
]
FisherDrop = Annotated[int, Flag(COUNT, "the Fisher matrix uses one of every M kept samples")]


# What `auto` means, tuned on Hopper, HalfCheetah, Walker2d, CartPole and Acrobot.
NOISE_BUDGET, LEAST_NOISE, MOST_NOISE = 2.4, 0.4, 1.0
BOX_DAMPING, DISCRETE_DAMPING = 0.2, 0.05
REPLAYED_SEQUENCE = 16
CRITIC_STEPS = 3
"""Of nac-replay, for each step of its policy."""
EXPLORING_UNTIL = 0.7


@dataclass(frozen=True)
class Online(Settings):
    gamma: Gamma = 0.99
    envs: Envs = 16
    batch_size: BatchSize = 2000
    hidden: Hidden = (64, 64)
    critic_hidden: CriticHidden = (64, 64)
    initial_std: InitialStd = "auto"
    learn_std: LearnStd = True
    observation_clip: Clip = 10.0
    eval_every: Annotated[
        int, Flag(COUNT_OR_ZERO, "score the greedy policy every N updates; 0 is never")
    ] = 0
    catch_up: Annotated[
        int, Flag(COUNT_OR_ZERO, "steps in which only the critic learns; --start sets some")
    ] = 0
    memory: Annotated[bool, Flag(SWITCH, "the policy remembers its episode")] = False
    pictures: Annotated[bool, Flag(SWITCH, "a picture gets convolutions, not plain layers")] = True
    replays: ClassVar[bool] = False
    """It learns from a buffer, with a Q critic and squashed actions."""

    def starting_std(self, box_entries: int) -> float:
        """Few actuators need much noise to explore; with many, it hides what each one does."""
        if self.initial_std == "auto":
            return min(max(NOISE_BUDGET / max(box_entries, 1), LEAST_NOISE), MOST_NOISE)
        return self.initial_std

    @property
    def kept_per_env(self) -> int:
        return -(-self.batch_size // self.envs)

    @property
    def batch_steps(self) -> int:
        """The simulator's steps for one update, dropped ones too."""
        return self.sampling().length * self.envs

    @property
    def keep_every(self) -> int:
        """M, the drop number."""
        return 1

    @property
    def sequence(self) -> int:
        """The steps in a row that the policy's gradient goes back through."""
        return self.kept_per_env if self.memory and self.keep_every == 1 else 1

    @property
    def measures_drop(self) -> bool:
        return False

    def with_drop(self, drop: int) -> Self:
        return self

    def sampling(self, progress: float = 0.0) -> Sampling:
        return Sampling(self.kept_per_env * self.keep_every)


@dataclass(frozen=True)
class Dropping(Online):
    drop: Drop = 1

    @property
    def keep_every(self) -> int:
        """Until `auto` has been measured, nothing is dropped."""
        return 1 if self.drop == "auto" else self.drop

    @property
    def measures_drop(self) -> bool:
        return self.drop == "auto"

    def with_drop(self, drop: int) -> Self:
        return replace(self, drop=drop)


@dataclass(frozen=True)
class ActorCritic(Online):
    first_gamma: FirstGamma = 1.0
    gae_lambda: GaeLambda = 0.95
    lambda_rise: LambdaRise = 0.0
    scale_rewards: ScaleRewards = True
    critic_init: CriticInit = "orthogonal"
    critic_norm: CriticNorm = False
    critic_step_size: CriticStepSize = 1e-3
    critic_decay: CriticDecay = 0.0
    critic_epochs: CriticEpochs = 10
    critic_minibatch: CriticMinibatch = 125
    final_share: FinalShare = 0.05


@dataclass(frozen=True)
class Natural(ActorCritic):
    final_share: FinalShare = 1.0
    kl: Kl = 0.01
    damping: Damping = 0.1
    cg_steps: CgSteps = 15
    fisher_drop: FisherDrop = 1

    def damping_for(self, box_entries: int) -> float:
        """A Gaussian's Fisher matrix is the larger: it grows as one over the variance."""
        if self.damping == "auto":
            return BOX_DAMPING if box_entries else DISCRETE_DAMPING
        return self.damping


@dataclass(frozen=True)
class Trpo(Natural):
    entropy_bonus: EntropyBonus = 0.0
    entropy_cost: EntropyCost = 0.0


@dataclass(frozen=True)
class Nac(Dropping, Trpo):
    gamma: Gamma = 0.997
    first_gamma: FirstGamma = 0.99
    gae_lambda: GaeLambda = 0.97
    lambda_rise: LambdaRise = 0.07
    critic_epochs: CriticEpochs = 5
    final_share: FinalShare = 0.05
    kl: Kl = 0.05
    damping: Damping = "auto"
    fisher_drop: FisherDrop = 4
    entropy_bonus: EntropyBonus = 0.05
    entropy_cost: EntropyCost = 0.02
    critic_init: CriticInit = "zero"
    critic_norm: CriticNorm = True
    enough_states: Annotated[
        int, Flag(COUNT_OR_ZERO, "a batch with fewer independent states gets more damping")
    ] = 120
    stagger: Annotated[bool, Flag(SWITCH, "the copies' episodes are put out of step")] = True
    limit_horizon: LimitHorizon = True

    def sampling(self, progress: float = 0.0) -> Sampling:
        return super().sampling()._replace(staggered=self.stagger)


@dataclass(frozen=True)
class Npg(Natural):
    step_size: Annotated[float | Literal["auto"], Flag(or_auto(POSITIVE), "or auto, by KL")] = (
        "auto"
    )


@dataclass(frozen=True)
class Pg(ActorCritic):
    step_size: StepSize = 3e-3


@dataclass(frozen=True)
class Ppo(Pg):
    step_size: StepSize = 3e-4
    epochs: Annotated[int, Flag(COUNT, "the policy's passes over each batch")] = 10
    minibatch: Annotated[int, Flag(COUNT, "samples per step of the policy")] = 64
    clip: Annotated[float, Flag(POSITIVE, "how far a probability ratio may move from 1")] = 0.2

    @property
    def sequence(self) -> int:
        """Its minibatches are shuffled steps."""
        return 1


@dataclass(frozen=True)
class TwoPhases(Dropping):
    """A critic phase, then an actor phase under the restart kernel."""

    def sampling(self, progress: float = 0.0) -> Sampling:
        return Sampling(2 * self.kept_per_env * self.keep_every, 1 - self.gamma)


@dataclass(frozen=True)
class NacDd(TwoPhases, Natural):
    gae_lambda: GaeLambda = 0.98
    cg_steps: CgSteps = 10
    drop: Drop = 3


@dataclass(frozen=True)
class NacDdTheory(TwoPhases):
    envs: Envs = 1
    hidden: Hidden = ()
    critic_hidden: CriticHidden = (32, 32)
    batch_size: BatchSize = 4000
    drop: Drop = 2
    step_size: StepSize = 8.0
    memory: ClassVar[bool] = False  # type: ignore[misc]
    pictures: ClassVar[bool] = False  # type: ignore[misc]
    critic_step_size: CriticStepSize = 0.02
    npg_step_size: Annotated[float, Flag(POSITIVE, "η, of the natural gradient's SGD")] = 0.005
    radius: Annotated[float, Flag(POSITIVE, "R, how far the critic may move from its start")] = (
        100.0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gamma == 1 or not self.critic_hidden:
            raise NatacError("nac-dd-theory needs a --gamma below 1 and a --critic-hidden layer.")

    def sampling(self, progress: float = 0.0) -> Sampling:
        return super().sampling()._replace(send_every=self.keep_every)


@dataclass(frozen=True)
class NacReplay(Online):
    gamma: Gamma = 0.995
    dip_gamma: Annotated[
        float, Flag(FRACTION, "γ dips to this in mid-run; if you give --gamma, only when asked")
    ] = 0.97
    limit_horizon: LimitHorizon = True
    envs: Envs = 4
    batch_size: Annotated[int, Flag(COUNT, "steps sampled while the learner updates")] = 100
    critic_hidden: CriticHidden = (128, 128, 128)
    initial_std: Annotated[float, Flag(POSITIVE, "starting noise of Box actions, unsquashed")] = 0.8
    learn_std: ClassVar[bool] = True  # type: ignore[misc]
    observation_clip: Clip = 5.0
    replays: ClassVar[bool] = True
    updates_per_step: Annotated[
        float | Literal["auto"],
        Flag(or_auto(POSITIVE), "the critic's steps for each of the simulator's; auto: by clock"),
    ] = 1.0
    buffer_size: Annotated[
        int | Literal["auto"],
        Flag(or_auto(COUNT), "steps kept to learn from; auto is 1M, or as many as fit in 2 GB"),
    ] = "auto"
    n_step: Annotated[int, Flag(COUNT, "rewards in a target")] = 3
    warm_up: Annotated[
        int | Literal["auto"],
        Flag(or_auto(COUNT_OR_ZERO), "steps before the policy learns; auto is at most 5%"),
    ] = "auto"
    noise: Annotated[float, Flag(POSITIVE, "the noise kept in Box actions, in half-ranges")] = 0.15
    explorer_noise: Annotated[
        float, Flag(POSITIVE, "every fourth copy starts with this times the noise; it falls to 1")
    ] = 6.0
    entropy_share: Annotated[
        float, Flag(FRACTION, "the entropy first kept in discrete actions, as a share of all")
    ] = 0.8
    critic_step_size: CriticStepSize = 3e-3
    critic_minibatch: CriticMinibatch = 128
    final_share: Annotated[float, Flag(FRACTION, "all steps fall linearly to this share")] = 0.1
    kl: Annotated[float, Flag(POSITIVE, "KL divergence that sizes a step, per action entry")] = (
        0.015
    )
    damping: Annotated[float, Flag(POSITIVE, "added to the Fisher matrix's diagonal")] = 0.3
    cg_steps: CgSteps = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.critic_hidden:
            raise NatacError("nac-replay needs a --critic-hidden layer, such as 128,128.")
        if self.n_step > 1000 or (self.updates_per_step != "auto" and self.updates_per_step > 1000):
            raise NatacError("--updates-per-step and --n-step go up to 1,000: lower them.")

    @property
    def sequence(self) -> int:
        return REPLAYED_SEQUENCE if self.memory else 1

    def sampling(self, progress: float = 0.0) -> Sampling:
        gain = self.explorer_noise ** max(1 - progress / EXPLORING_UNTIL, 0)
        return Sampling(self.kept_per_env, explorer_gain=gain)


ALGORITHMS: dict[str, type[Online]] = {
    "nac": Nac,
    "nac-replay": NacReplay,
    "nac-dd": NacDd,
    "nac-dd-theory": NacDdTheory,
    "pg": Pg,
    "npg": Npg,
    "trpo": Trpo,
    "ppo": Ppo,
}
