"""Settings as frozen dataclasses, from `params.yaml`, the command line or Python. Imports no torch."""
