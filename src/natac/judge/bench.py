"""One log's nuisance models and passes, which serve any number of policies and outcomes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from natac import progress
from natac.episodes import Log, Rows
from natac.judge import choice, parts
from natac.judge.assessment import Assessment, Refit, Setting
from natac.judge.checks import MIN_GROUPS
from natac.judge.models import FoldModel, Policy, Predictions, WithRegressionsOf
from natac.judge.sample import Weighted
from natac.judge.scores import WINDOWS, Tally
from natac.judge.unmodelled import Unmodelled
from natac.judge.widening import REFIT
from natac.logs.structure.amend import amended
from natac.seeds import Stream, generator

SAMPLE_ROWS = 100_000
SAMPLE_CELLS = 8_000_000
SAMPLE_CELLS_IN_EPISODES = 3_000_000
"""Fewer, since episodes take three times as many trees."""

Key = tuple[str, int | None]
"""What a tally is of: the policy, the logged one or the best single action, in one segment or in
all; or always one action."""
POLICY, LOGGED, SINGLE = ("policy", None), ("logged", None), ("single", None)


class Signal(NamedTuple):
    """What is summed in place of the reward."""

    of: Callable[[Rows], np.ndarray]
    range: tuple[float, float]

    @classmethod
    def outcome(cls, log: Log, place: int) -> "Signal":
        return cls(lambda rows: rows.outcomes[:, place], log.outcomes[place][1:])


class Question(NamedTuple):
    policies: Sequence[Policy]
    """One that never saw the log, or one for each fold that never saw that fold."""
    gamma: float
    signal: Signal | None = None
    saved: Policy | None = None
    """What the folds' policies stand for."""
    barred: Collection[int] | None = None
    """The best single action is sought among the others. With None, it is not."""
    actions: Sequence[int] = ()
    """Those to value each by itself, on the sample."""
    by_segment: bool = False
    """For rows that stand alone."""

    def paying(self, rows: Rows) -> Rows:
        return replace(rows, reward=self.signal.of(rows)) if self.signal else rows


@dataclass
class Answer:
    question: Question
    setting: Setting
    sample: Rows
    models: Sequence[FoldModel]
    tallies: dict[Key, Tally]
    sampled: dict[Key, Tally]
    poorer: dict[Key, Tally]
    """The sample's, by models of a quarter of their rows."""

    @cached_property
    def weighted(self) -> Weighted:
        policies, gamma = self.question[:2]
        with threadpool_limits(1):
            return Weighted.of(self.setting.log, self.sample, self.models, policies, gamma)

    @cached_property
    def logged(self) -> Assessment:
        return self._assess(LOGGED)

    @cached_property
    def policy(self) -> Assessment:
        refit = Refit()
        if self.question.saved:
            own = self.question.saved(self.weighted.rows)
            if self.question.signal:  # More rows raise the reward, and may move it either way.
                gain = self.weighted.modelled_gain_of(own)
            else:
                gain = REFIT * max(self.weighted.gain_of(own)[0], 0)
            refit = Refit(True, gain, self.weighted.extra_thin_share(own))
        return self._assess(POLICY, refit, self.logged)

    @property
    def chosen(self) -> list[int]:
        """Each fold's best single action."""
        return [int(model.action_values.argmax()) for model in self.models]

    @cached_property
    def single(self) -> Assessment:
        return self._assess(SINGLE, Refit(len(set(self.chosen)) > 1), self.logged)

    def always(self, action: int) -> Assessment:
        logged = Assessment(self.setting, self.sampled[LOGGED], None)
        key = "always", action
        return Assessment(self.setting, self.sampled[key], self._curve(key), Refit(), logged)

    def in_segment(self, segment: int) -> tuple[Assessment, Assessment]:
        """The policy, and the logged one."""
        logged, refit = self._assess(("logged", segment)), Refit(self.question.saved is not None)
        return self._assess(("policy", segment), refit, logged), logged

    def _assess(self, key: Key, *others: Any) -> Assessment:
        return Assessment(self.setting, self.tallies[key], self._curve(key), *others)

    def _curve(self, key: Key) -> tuple[Tally, Tally] | None:
        return (self.sampled[key], self.poorer[key]) if key in self.poorer else None


class Bench:
    def __init__(self, log: Log, seed: int) -> None:
        width = len(log.names.quantities) + len(log.names.categories) + log.actions
        cells = SAMPLE_CELLS if log.one_step else SAMPLE_CELLS_IN_EPISODES
        self.log, self._size = log, min(SAMPLE_ROWS, cells // width)
        self.sample = parts.sample(log, self._size, generator(seed, Stream.JUDGE))
        self._states = choice.few_states(log, self.sample)
        self._behaviours: dict[bool, list[Any]] = {}

    def answers(self, questions: Sequence[Question], rough: bool = False) -> list[Answer]:
        """A `rough` answer is from the sample alone, with no allowance for the models' bias."""
        sample, is_whole = self.sample, self.log.stored_rows <= self._size
        part = replace(self.log, shards=[sample])
        log, folds = part if rough else self.log, self.log.folds
        questions = [
            x._replace(policies=[x.policies[n % len(x.policies)] for n in folds]) for x in questions
        ]
        settings = [
            Setting(_paying(log, x), x.gamma, bool(self._states), not sample.propensity.size)
            for x in questions
        ]
        # These matrices are too small for threads, which crawl when the cores are busy.
        with threadpool_limits(1):
            models = list(map(self._models, settings, questions))
            tallies = sampled = _score(log, questions, models, with_actions=is_whole or rough)
            with_poorer = settings[0].weights_are_fitted and log.groups >= MIN_GROUPS and not rough
            if not (is_whole or rough) and (with_poorer or any(x.actions for x in questions)):
                sampled = _score(part, questions, models, with_actions=True)
            poorer: list[dict[Key, Tally]] = [{} for _ in questions]
            if with_poorer:
                mixed = list(map(self._with_poorer, settings, questions, models))
                poorer = _score(part, questions, mixed, with_actions=True)
        samples = [question.paying(sample) for question in questions]
        return list(map(Answer, questions, settings, samples, models, tallies, sampled, poorer))

    def _models(self, setting: Setting, question: Question) -> Sequence[FoldModel]:
        log, barred = setting.log, None
        if question.barred is not None:
            barred = np.isin(range(log.actions), list(question.barred))
        if setting.is_past_reach:
            return [Unmodelled(log, setting.gamma)] * len(log.folds)
        if self._states:
            return choice.counted_models(
                log, self._states, question.policies, setting.gamma, barred
            )
        return self._fitted(log, question, [barred] * len(log.folds), poorer=False)

    def _with_poorer(
        self, setting: Setting, question: Question, models: Sequence[FoldModel]
    ) -> Sequence[FoldModel]:
        actions, seeks = np.arange(self.log.actions), question.barred is not None
        others = [actions != x.action_values.argmax() if seeks else None for x in models]
        return list(
            map(WithRegressionsOf, models, self._fitted(setting.log, question, others, True))
        )

    def _fitted(
        self, log: Log, question: Question, barred: Sequence[np.ndarray | None], poorer: bool
    ) -> Sequence[FoldModel]:
        from natac.judge.covariates import Covariates  # LightGBM takes a while to load.
        from natac.judge.fitted import Behaviour, FittedModel

        if poorer not in self._behaviours:
            rows = parts.part(self.sample, self.sample.group % 4 == 0) if poorer else self.sample
            unseen = None if question.saved else question.policies[0]
            covariates = Covariates(self.log, rows, unseen, choice.between_levels(log))
            others = (parts.part(rows, rows.fold != fold) for fold in log.folds)
            self._behaviours[poorer] = [Behaviour(self.log, own, covariates) for own in others]
        models: list[FoldModel] = []
        for shared, policy, own in zip(
            self._behaviours[poorer], question.policies, barred, strict=True
        ):
            progress.report("fitting the judge's models", len(models), len(barred))
            rows = question.paying(shared.rows)
            models.append(FittedModel(log, shared, rows, policy, question.gamma, own))
        return models


def _paying(log: Log, question: Question) -> Log:
    return (
        amended(log, question.paying, reward_range=question.signal.range)
        if question.signal
        else log
    )


def _score(
    log: Log,
    questions: Sequence[Question],
    models: Sequence[Sequence[FoldModel]],
    with_actions: bool,
) -> list[dict[Key, Tally]]:
    """One pass over the log, for all the questions."""
    tallies: list[dict[Key, Tally]] = [{} for _ in questions]
    done = 0
    for fold, rows in parts.slices(log):
        progress.report("scoring rows", min(done, log.stored_rows), log.stored_rows)
        done += len(rows)
        for question, by_fold, own in zip(questions, models, tallies, strict=True):
            question = question if with_actions else question._replace(actions=())
            paid = question.paying(rows)
            _add(log, own, question, paid, by_fold[fold].predict(paid))
    return tallies


def _add(
    log: Log, tallies: dict[Key, Tally], question: Question, rows: Rows, found: Predictions
) -> None:
    def add(key: Key, rows: Rows, prediction: Any) -> None:
        if key not in tallies:
            windows = (1,) if log.one_step or key[0] == "logged" else WINDOWS
            tallies[key] = Tally(windows, question.gamma, len(log.names.ids))
        tallies[key].add(rows, parts.starts(log, rows), prediction)

    add(POLICY, rows, found.policy)
    add(LOGGED, rows, found.logged)
    if question.barred is not None:
        add(SINGLE, rows, found.single_action)
    for action in question.actions:
        add(("always", action), rows, found.always(action))
    for segment in np.unique(rows.segment).tolist() if question.by_segment else ():
        own = np.flatnonzero(rows.segment[:, 0] == segment)
        add(("policy", segment), rows.take(own), found.policy.take(own))
        add(("logged", segment), rows.take(own), found.logged.take(own))
