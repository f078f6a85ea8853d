"""Human-normalised scores for the 26 games of the Atari 100k benchmark."""

# Random and human play, as tabulated by Wang et al. (arXiv 1511.06581) and used by every paper since.
RANDOM_AND_HUMAN = {
    "alien": (227.8, 7127.7),
    "amidar": (5.8, 1719.5),
    "assault": (222.4, 742.0),
    "asterix": (210.0, 8503.3),
    "bank_heist": (14.2, 753.1),
    "battle_zone": (2360.0, 37187.5),
    "boxing": (0.1, 12.1),
    "breakout": (1.7, 30.5),
    "chopper_command": (811.0, 7387.8),
    "crazy_climber": (10780.5, 35829.4),
    "demon_attack": (152.1, 1971.0),
    "freeway": (0.0, 29.6),
    "frostbite": (65.2, 4334.7),
    "gopher": (257.6, 2412.5),
    "hero": (1027.0, 30826.4),
    "jamesbond": (29.0, 302.8),
    "kangaroo": (52.0, 3035.0),
    "krull": (1598.0, 2665.5),
    "kung_fu_master": (258.5, 22736.3),
    "ms_pacman": (307.3, 6951.6),
    "pong": (-20.7, 14.6),
    "private_eye": (24.9, 69571.3),
    "qbert": (163.9, 13455.0),
    "road_runner": (11.5, 7845.0),
    "seaquest": (68.4, 42054.7),
    "up_n_down": (533.4, 11693.2),
}


def game_id(game: str) -> str:
    """`MsPacman`, `ms-pacman` and `ms_pacman` are one game."""
    return "".join(filter(str.isalnum, game)).lower()


def same_game(first: str, second: str) -> bool:
    """Whether two environment names spell one Atari game."""
    return first.startswith("atari:") and second.startswith("atari:") and game_id(first) == game_id(second)


def canonical(env_name: str) -> str:
    """One spelling for each of the 26 games. Any other name stays as it is."""
    return _NAMES.get(game_id(env_name), env_name) if env_name.startswith("atari:") else env_name


def human_normalized(env_name: str, score: float) -> dict[str, float]:
    """`human_normalized`, where 0 is random play and 1 a person's. Empty for any other environment."""
    kind, _, game = canonical(env_name).partition(":")
    if kind != "atari" or game not in RANDOM_AND_HUMAN:
        return {}
    random, human = RANDOM_AND_HUMAN[game]
    return {"human_normalized": (score - random) / (human - random)}


_NAMES = {game_id(f"atari:{game}"): f"atari:{game}" for game in RANDOM_AND_HUMAN}
