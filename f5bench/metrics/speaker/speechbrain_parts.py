"""speechbrain's layers, imported without changing the rest of the process."""

import os
import sys

# Unless told otherwise, importing speechbrain switches on TF32 and changes the JIT for the whole process.
os.environ.setdefault("SB_DISABLE_QUIRKS", "allow_tf32,disable_jit_profiling")
from speechbrain.lobes.features import Fbank
from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN

# It also registers stand-ins for its renamed modules, which raise in any tool that walks `sys.modules`.
for _name, _module in list(sys.modules.items()):
    if type(_module).__name__ == "DeprecatedModuleRedirect":
        del sys.modules[_name]

__all__ = ["ECAPA_TDNN", "Fbank"]
