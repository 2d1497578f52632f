"""Everything that pyxla raises on purpose."""


class Error(Exception):
    """The base of every pyxla error. The message names the cause and the place."""


class ParseError(Error):
    """A file or text is not a well-formed program."""


class VerifyError(Error):
    """A program is well-formed, but its shapes or attributes do not fit together."""


class UnsupportedError(Error):
    """A program is valid, but pyxla cannot do what was asked with it."""


class ArgumentError(Error):
    """The caller passed something that does not fit."""


class PluginError(Error):
    """A plugin is missing, misbehaves, or claims a name that another has."""


class CompileError(Error):
    """The C compiler is missing, or it failed."""


class ExecutionError(Error):
    """A running program stopped before it had its results."""


class OutOfMemoryError(Error):
    """A program needs more memory than the machine can give."""
