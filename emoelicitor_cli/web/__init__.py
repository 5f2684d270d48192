"""The demo. It needs the `demo` extra, so the commands import it only when it is asked for."""
