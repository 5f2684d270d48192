"""`python -m emoelicitor_cli`, which is how `accelerate launch -m` starts the command."""

from . import main

if __name__ == "__main__":
    raise SystemExit(main())
