"""Finds the packages; pyproject.toml describes the rest."""

from setuptools import find_packages, setup

setup(packages=find_packages(include=["modeling_emoelicitor*", "emoelicitor_cli*", "data_builder*"]))
