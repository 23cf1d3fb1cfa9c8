"""Every setting, declared once. The command line, `params.yaml` and the Python signatures all come from here."""
