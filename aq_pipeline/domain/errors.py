"""Failures that the user can act on. The command line shows them without a traceback."""


class UserError(Exception):
    """The message names the cause and, where there is one, the fix."""


class TooLittleDataError(UserError):
    """A model cannot be fitted to this history. Other models and cities carry on."""


class FutureDataError(UserError):
    """Something learnt from later data was asked to work at an earlier time."""
