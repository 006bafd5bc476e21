"""The exceptions that tdlab adds to ValueError and TypeError."""


class AssumptionError(ValueError):
    """A theorem was asked about a problem or learner that it does not cover."""


class TooLargeError(ValueError, MemoryError):
    """A job is past a size limit, or would not fit in memory. Nothing was started."""


class AccuracyError(ValueError):
    """A quantity is defined, but could not be computed to a known accuracy."""


class RuleError(RuntimeError):
    """A user's own learning rule failed."""
