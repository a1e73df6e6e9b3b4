"""The exception that Kiln raises."""


class Error(Exception):
    """`code` names the kind of error, such as "shape". `log` is the compiler's output, if there is any."""

    __module__ = "kiln"

    def __init__(self, code: str, message: str, log: str = "") -> None:
        super().__init__(code, message, log)
        self.code = code
        self.log = log

    def __str__(self) -> str:
        return str(self.args[1])
