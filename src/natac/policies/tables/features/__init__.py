"""State features ψ(s). The papers' φ(s, a) is ψ(s) in the block of action a."""

from natac.policies.tables.features.boosted import Boosted
from natac.policies.tables.features.custom import Custom
from natac.policies.tables.features.layered import Layered
from natac.policies.tables.features.one_hot import OneHot
from natac.policies.tables.features.radial import Radial
from natac.policies.tables.features.tree import Tree

KINDS = {features.kind: features for features in (OneHot, Radial, Boosted, Layered, Custom, Tree)}
