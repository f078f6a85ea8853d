"""Environments. Nothing here needs TensorFlow unless the environment itself does."""

NAME_FORMS = "dmc:DOMAIN-TASK, atari:GAME, gym:ID, grid:ROW-COLUMN or py:MODULE:FACTORY"
