"""The `sweep:` and `walk_forward:` sections of a spec."""

from tapewalk.research.validating import Section


class SweepSpec(Section):
    pass


class WalkForwardSpec(Section):
    pass
