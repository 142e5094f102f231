"""A small multi-task network in NumPy, with one member for each held-out fold.

Trees are slow to find a smooth function of many columns. Where one such function sways both the
action and the outcome, what they miss of it is confounding. So one trunk feeds three heads,

    P(label | x) = softmax(z(x)),    E[target | x] = m(x) + treatment·τ(x),

and each task teaches the others what to look at (Shi, Blei and Veitch, "Adapting Neural Networks
for the Estimation of Treatment Effects"). Only the first target has a treatment effect.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

# These were set on the tuning seeds of benchmarks/verdict/generated.py.
WIDTHS = (48, 32)
BATCH_ROWS = 256
STEP_SIZE = 0.02
GROUP_PENALTY = 2.5
"""On the norm of each column's weights, so that whole columns drop out. It is for 1,000 rows, and
falls with the root of their number, as noise does."""
AVERAGING = 0.05
MOST_STEPS, CHECK_EVERY, PATIENCE = 1500, 25, 6
CHECKED_ROWS = 1500


class Tasks(NamedTuple):
    """Each is (rows, columns), and may have no columns. The numbers have a spread near 1."""

    labels: np.ndarray
    """One-hot"""
    targets: np.ndarray
    treatments: np.ndarray

    def take(self, rows: np.ndarray) -> "Tasks":
        return Tasks(*(x[rows] for x in self))


class Network:
    def __init__(
        self, matrix: np.ndarray, tasks: Tasks, folds: np.ndarray, held_out: Sequence[int]
    ) -> None:
        """The matrix is standardised. Each member stops where its own fold fits best."""
        rng, self._held_out = np.random.default_rng(0), held_out
        matrix, tasks = matrix.astype(np.float32), Tasks(*(x.astype(np.float32) for x in tasks))
        self._heads = np.cumsum([x.shape[1] for x in tasks])
        self._shapes = list(pairwise([matrix.shape[1], *WIDTHS, self._heads[-1]]))
        size = sum((inputs + 1) * outputs for inputs, outputs in self._shapes)
        self._parameters = np.zeros((len(held_out), size), np.float32)
        *hidden, (_, last_bias) = self._layers(self._parameters)
        for weights, _ in hidden:
            weights[:] = rng.normal(0, weights.shape[1] ** -0.5, weights.shape)
        last_bias[..., : self._heads[0]] = np.log(tasks.labels.mean(axis=0) + 1e-4)

        sides = [(np.flatnonzero(folds != x), np.flatnonzero(folds == x)) for x in held_out]
        if all(len(side) for pair in sides for side in pair):
            checked = min(CHECKED_ROWS, max(len(own) for _, own in sides))
            checking = np.array([np.resize(rng.permutation(own), checked) for _, own in sides])
            self._train(matrix, tasks, [rest for rest, _ in sides], checking, rng)

    def __call__(self, matrix: np.ndarray, folds: np.ndarray) -> Tasks:
        """The labels' probabilities, m and τ. Each row's come from the member of its fold."""
        outputs = np.zeros((len(matrix), self._heads[-1]), np.float32)
        for fold, parameters in zip(self._held_out, self._parameters[:, None], strict=True):
            own = folds == fold
            outputs[own] = self._forward(parameters, matrix[None, own].astype(np.float32))[-1][0]
        logits, means, effects = np.split(outputs, self._heads[:2], axis=1)
        return Tasks(softmax(logits, axis=1) if logits.size else logits, means, effects)

    def _train(
        self,
        matrix: np.ndarray,
        tasks: Tasks,
        training: list[np.ndarray],
        checking: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Adam with a proximal group lasso. What is kept is a moving average of its iterates."""
        parameters, average = self._parameters.copy(), self._parameters.copy()
        first, second = np.zeros((2, *parameters.shape), np.float32)
        inputs, checked = self._layers(parameters)[0][0], (matrix[checking], tasks.take(checking))
        scale = (1000 / len(matrix)) ** 0.5
        least, improved = self._loss(average, *checked), np.zeros(len(training))
        for step in range(1, MOST_STEPS + 1):
            batch = np.array([x[rng.integers(len(x), size=BATCH_ROWS)] for x in training])
            gradient = self._gradient(parameters, matrix[batch], tasks.take(batch))
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient**2 - second)
            rate = STEP_SIZE * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            parameters -= rate * first / (np.sqrt(second) + 1e-6)
            norms = np.sqrt(np.vecdot(inputs, inputs))[..., None] + 1e-9
            inputs *= np.maximum(1 - STEP_SIZE * GROUP_PENALTY * scale / norms, 0)
            average += AVERAGING * (parameters - average)
            if step % CHECK_EVERY == 0:
                loss = self._loss(average, *checked)
                self._parameters[loss < least] = average[loss < least]
                improved[loss < least - 1e-3], least = step, np.minimum(loss, least)
                if step - np.median(improved) >= PATIENCE * CHECK_EVERY:
                    break

    def _layers(self, parameters: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of the weights (members, inputs, outputs) and biases (members, 1, outputs)."""
        layers, start = [], 0
        for inputs, outputs in self._shapes:
            end = start + (inputs + 1) * outputs
            block = parameters[:, start:end].reshape(-1, inputs + 1, outputs)
            layers.append((block[:, :-1], block[:, -1:]))
            start = end
        return layers

    def _forward(self, parameters: np.ndarray, inputs: np.ndarray) -> list[np.ndarray]:
        """Every layer's inputs, and then the outputs."""
        values = [inputs]
        for weights, bias in self._layers(parameters):
            values.append(values[-1] @ weights)
            values[-1] += bias
            if len(values) <= len(WIDTHS) + 1:
                np.maximum(values[-1], 0, out=values[-1])
        return values

    def _errors(self, outputs: np.ndarray, tasks: Tasks) -> tuple[np.ndarray, np.ndarray]:
        """The labels' log probabilities, and the targets' residuals."""
        logits, means, effects = np.split(outputs, self._heads[:2], axis=2)
        residuals = means - tasks.targets
        residuals[..., 0] += np.vecdot(effects, tasks.treatments)
        return log_softmax(logits, axis=2) if logits.size else logits, residuals

    def _loss(self, parameters: np.ndarray, inputs: np.ndarray, tasks: Tasks) -> np.ndarray:
        logs, residuals = self._errors(self._forward(parameters, inputs)[-1], tasks)
        return (np.vecdot(residuals, residuals) / 2 - np.vecdot(logs, tasks.labels)).mean(axis=1)

    def _gradient(self, parameters: np.ndarray, inputs: np.ndarray, tasks: Tasks) -> np.ndarray:
        *values, outputs = self._forward(parameters, inputs)
        logs, residuals = self._errors(outputs, tasks)
        by_head = np.exp(logs) - tasks.labels, residuals, residuals[..., :1] * tasks.treatments
        pull = np.concatenate(by_head, axis=2) / inputs.shape[1]
        gradient = np.empty_like(parameters)
        layers = zip(values, self._layers(parameters), self._layers(gradient), strict=True)
        for value, (weights, _), (by_weight, by_bias) in reversed(list(layers)):
            by_weight[:], by_bias[:] = value.mT @ pull, pull.sum(axis=1, keepdims=True)
            if value is not inputs:
                pull = (pull @ weights.mT) * (value > 0)
        return gradient
