"""The exports of messengers, one to a file."""
