"""Faults that a user can mend become one message and an exit status, not a traceback."""

import sys
from collections.abc import Callable

from .terminal import printable, write_utf8


def run_reporting_errors(run: Callable[[], object]) -> int:
    write_utf8()
    try:
        run()
    except (ValueError, OSError, FloatingPointError, ImportError) as error:
        print(f"emoelicitor: error: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
