"""`score`: a verdict on the user's own rule or model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import polars as pl

from natac.api.against import Against
from natac.api.arguments import DecimalMark, Names, Pairs, given
from natac.api.run import Run
from natac.errors import NatacError, collecting_notes
from natac.fitting.hearing import Hearing, check_unseen
from natac.fitting.verdict import judged
from natac.logs.columns import Columns
from natac.logs.joint import split_names
from natac.logs.read import open_log
from natac.policies.contract import Policy
from natac.policies.tables.rule import (
    Proposal,
    ProposedAmount,
    ProposedAmounts,
    action_codes,
    always_amount,
    always_amounts,
    always_rule,
    function_rule,
)
from natac.reports.notebook import showing_progress
from natac.runs.folder import PathLike
from natac.settings import FRACTION, SEED


@showing_progress()
def score(
    log: Any,
    *,
    proposed: Names | None = None,
    always: Any = None,
    policy: Callable[[Any], Any] | Policy | None = None,
    action: Names | None = None,
    reward: str | None = None,
    episode: str | None = None,
    step: str | None = None,
    one_step: bool = False,
    continuing: bool = False,
    terminated: str | None = None,
    truncated: str | None = None,
    state: Names | None = None,
    categorical: Names | None = None,
    quantity: Names | None = None,
    ignore: Names | None = None,
    amount: bool = False,
    minimize: bool = False,
    outcomes: Names | None = None,
    cost: Pairs | None = None,
    propensity: str | None = None,
    randomised: bool = False,
    adjust: Names | None = None,
    unit: str | None = None,
    by: str | None = None,
    weight: str | None = None,
    count: str | None = None,
    incomplete: bool = False,
    encoding: str | None = None,
    decimal: DecimalMark | None = None,
    date_order: str | None = None,
    against: Run | PathLike | None = None,
    gamma: float = 0.99,
    seed: int = 0,
) -> dict[str, Any]:
    """Judge a rule of your own against the logged policy. It must not have learned from this log.

    Args:
        proposed: A column that holds the action which your rule would have taken in each row.
        always: One action, for every row.
        policy: A function from a frame of states to an action for each row, or to probabilities:
            a column for each action, by name or in sorted order. The frame is of pandas if the
            log is, and otherwise of Polars. A run's `policy` will do too. With amount=True, the
            function gives each row a number, or one for each of several amounts.

    The other arguments are as for `fit`.

    Returns:
        The `verdict`, the `gain` and the other figures that `fit` gives.
    """
    if sum(x is not None for x in (proposed, always, policy)) != 1:
        raise NatacError(
            "Say what to judge with one of --proposed COLUMN and --always ACTION, "
            "or in Python policy=function."
        )
    stored = policy.on_tables() if isinstance(policy, Policy) else None
    if not (policy is None or stored or callable(policy)):
        raise NatacError("policy= takes a function, or a run's policy, as in policy=run.policy.")
    if stored and state is not None:
        raise NatacError("A run's policy has its own state columns: leave out state=.")
    gamma, seed = FRACTION.parse("gamma", gamma), SEED.parse("seed", seed)
    columns = Columns(**given(locals(), Columns))
    if several := split_names(columns.proposed) if columns.amount else []:
        columns = replace(columns, proposed=None, adjust=[*columns.adjust, *several])
    known, live = stored and stored.schema, Against(against)
    with (
        collecting_notes() as notes,
        open_log(log, columns, seed, known, rival=live.schema) as opened,
    ):
        schema, own = opened.schema, stored
        if callable(policy):
            order = list(opened.columns.state or opened.layout.spare)
            own = function_rule(schema, policy, order, type(log).__module__.startswith("pandas"))
        elif several or (schema.amounts and columns.proposed):
            own = ProposedAmounts(schema, several, opened.log.names.quantities)
        elif always is not None and schema.amounts:
            own, always = always_amounts(schema, always)
        elif always is not None and schema.grid:
            own, always = always_amount(schema, always)
        elif always is not None:
            if not schema.parts or (code := schema.action_named(always)) == len(schema.actions):
                code = int(action_codes(pl.Series([always]), schema.actions, "--always is")[0])
            always, own = schema.actions.labels[code], always_rule(schema, code)
        rule = own or (ProposedAmount if schema.grid else Proposal)(schema, str(columns.proposed))
        check_unseen(rule, opened)
        verdict = judged(Hearing(opened, gamma, seed), [rule], rival=live.on(opened)).result
    return {**verdict, "always": always, "notes": notes}
