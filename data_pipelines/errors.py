"""The one error that users are meant to see."""


class InputError(ValueError):
    """A mistake in the user's data, options or set-up. The message names the cause and the cure."""
