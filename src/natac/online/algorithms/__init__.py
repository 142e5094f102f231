"""Every algorithm's record, by its class of settings."""

from natac.online.algorithms.nac import NAC
from natac.online.algorithms.nac_dd import NAC_DD
from natac.online.algorithms.nac_dd_theory import NAC_DD_THEORY
from natac.online.algorithms.nac_replay import NAC_REPLAY
from natac.online.algorithms.npg import NPG
from natac.online.algorithms.pg import PG
from natac.online.algorithms.ppo import PPO
from natac.online.algorithms.trpo import TRPO

RECORDS = {x.settings: x for x in (NAC, NAC_REPLAY, TRPO, NAC_DD, NAC_DD_THEORY, NPG, PG, PPO)}
