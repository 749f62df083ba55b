"""tfgate releases each stage of a platform only after its prerequisites have succeeded."""

__version__ = "0.1.0"
