"""Experience storage: the Reverb table, its mirror on the device and its journal on disk."""
