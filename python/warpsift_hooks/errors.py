class InputError(ValueError):
    """Input that is bad, or that warpsift does not model."""

    __module__ = "warpsift"
