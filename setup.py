"""Finds the packages; pyproject.toml describes the rest."""

from setuptools import find_packages, setup

# Importing modeling_emoelicitor loads torch, to register the Auto classes. The commands are installed under a name of
# their own so that `--help`, argument errors and `build` do not wait for that.
COMMANDS = {"emoelicitor_cli": "modeling_emoelicitor/cli"}
LIBRARIES = find_packages(include=["modeling_emoelicitor*", "data_builder*"], exclude=["modeling_emoelicitor.cli"])

setup(packages=[*LIBRARIES, *COMMANDS], package_dir=COMMANDS)
