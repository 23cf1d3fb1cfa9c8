# The stages that the `nano` profile needs before training. `make PROFILE=nano` runs them first.
stages:
  align:
    wdir: ..
    cmd:
      - python -m recipes.public_data data/public
      - python -m recipes.nano_durations data/public data/aligned
    deps: [recipes/nano_durations.py]
    outs:
      - data/aligned: {cache: false}

  ecapa:
    wdir: ..
    cmd:
      - python -m recipes.public_data data/public
      - python -m recipes.ecapa_nano data/public models/ecapa_nano.safetensors
    deps: [recipes/ecapa_nano.py]
    outs:
      - models/ecapa_nano.safetensors: {cache: false}
