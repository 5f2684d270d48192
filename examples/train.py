"""Train or fine-tune EmoElicitor on a corpus. It is the same as `emoelicitor train`.

    accelerate launch examples/train.py --data DIR --backbone NAME --output_dir OUT [--push_to_hub]

docs/training.md explains the options, and modeling_emoelicitor/training/run.py has the steps.
"""

from emoelicitor_cli.errors import run_reporting_errors
from modeling_emoelicitor.training.run import train as main

if __name__ == "__main__":
    raise SystemExit(run_reporting_errors(main))
