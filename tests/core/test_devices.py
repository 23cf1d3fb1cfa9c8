import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pynvml
import pytest
import torch

from f5bench.cli import keep_freed_memory
from f5bench.core import InputError, devices, nvidia

on_linux_x86 = pytest.mark.skipif((platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="needs Linux")
PYPI_BUILD = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
REINSTALL = "pip uninstall -y torch torchaudio && pip install torch torchaudio --index-url .*/"


@pytest.fixture
def machine(monkeypatch):
    """Makes NVIDIA's library and PyTorch report one GPU. `driver` is the newest CUDA that the driver runs."""

    def report(capability=(9, 0), driver=13, build="13.0", kernels=PYPI_BUILD, starts=True):
        answers = {
            "nvmlInit": None,
            "nvmlDeviceGetHandleByIndex": object(),
            "nvmlSystemGetDriverVersion": {11: "470.82", 12: "550.54", 13: "580.65"}[driver],
            "nvmlSystemGetCudaDriverVersion": 1000 * driver + 40,
            "nvmlDeviceGetName": "Some GPU",
            "nvmlDeviceGetCudaComputeCapability": capability,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(pynvml, name, lambda *_, answer=answer: answer)
        answers = {
            "is_available": starts and bool(build) and float(build) < driver + 1,
            "device_count": 1,
            "get_device_capability": capability,
            "get_device_name": "Some GPU",
            "get_arch_list": kernels,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        monkeypatch.setattr(torch.version, "cuda", build)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    nvidia._driver.cache_clear()
    yield report
    nvidia._driver.cache_clear()


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"driver": 12}, f"driver 550.54 is too old.*{REINSTALL}cu126"),
        ({"driver": 11}, "driver 470.82 is too old.*install NVIDIA's driver 580"),
        ({"driver": 12, "capability": (12, 0)}, f"too old.*install NVIDIA's driver 580.*{REINSTALL}cu130"),
        ({"build": None}, f"has no CUDA.*{REINSTALL}cu130"),
        ({"build": None, "driver": 12}, f"has no CUDA.*{REINSTALL}cu126"),
        ({"capability": (7, 0)}, rf"no kernels for Some GPU \(sm_70\).*{REINSTALL}cu126"),
        ({"capability": (10, 0), "build": "12.6", "kernels": ["sm_90"]}, f"no kernels.*{REINSTALL}cu130"),
        ({"starts": False}, "CUDA does not start.*CUDA_VISIBLE_DEVICES"),
    ],
)
def test_an_unusable_gpu_is_refused_with_its_cause_and_remedy(machine, how, message):
    machine(**how)
    for name in ("auto", "cuda"):
        with pytest.raises(InputError, match=f"(?s){message}.*--device cpu"):
            devices.choose(name)
    assert devices.choose("cpu") == "cpu"


@pytest.mark.parametrize(
    "how", [{}, {"capability": (8, 9)}, {"capability": (13, 0), "kernels": ["sm_90a", "compute_120"]}]
)
def test_a_usable_gpu_is_the_default(machine, how):
    machine(**how)
    assert devices.choose("auto") == "cuda:0"
    assert not devices.lacks_fast_fp16("cuda:0")
    with pytest.raises(InputError, match="no device cuda:1"):
        devices.choose("cuda:1")


def test_a_gpu_without_tensor_cores_is_known(machine):
    machine((6, 1), build="12.6", kernels=["sm_60"])
    assert devices.lacks_fast_fp16(devices.choose("auto")) and not devices.lacks_fast_fp16("cpu")


@pytest.mark.parametrize("hidden", ["", "-1", "NoDevFiles"])
def test_hiding_every_gpu_means_the_cpu(machine, monkeypatch, hidden):
    machine(driver=12)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
    assert devices.choose("auto") == "cpu"


def test_no_driver_means_the_cpu_and_a_half_updated_one_is_refused(machine, monkeypatch):
    def fail():
        raise pynvml.NVMLError(code)

    machine(starts=False)
    monkeypatch.setattr(pynvml, "nvmlInit", fail)
    code = pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH
    with pytest.raises(InputError, match="restart the machine"):
        devices.choose("auto")
    code = pynvml.NVML_ERROR_LIBRARY_NOT_FOUND
    assert devices.choose("auto") == "cpu"


@on_linux_x86
def test_cublas_12_can_be_opened_by_name_without_a_library_path():
    """In a process without torch, some versions of which load it too."""
    code = "import ctypes; from f5bench.core import devices; devices.load_cublas_12(); ctypes.CDLL('libcublas.so.12')"
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | {"LD_LIBRARY_PATH": ""}, capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("world", "given", "expected"), [("8", "1", [6]), ("8", "3", []), ("1", "1", [])])
def test_workers_share_their_nodes_cores_unless_the_user_chose(monkeypatch, world, given, expected):
    for name, value in {"LOCAL_RANK": "0", "WORLD_SIZE": world, "LOCAL_WORLD_SIZE": "4"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("OMP_NUM_THREADS", given)
    monkeypatch.setattr("joblib.cpu_count", lambda **_: 24)
    monkeypatch.setattr(torch, "set_num_threads", (threads := []).append)
    devices.share_cores()
    assert threads == expected
    assert int(os.environ["OMP_NUM_THREADS"]) == (expected or [int(given)])[0]


@on_linux_x86
def test_peak_memory_starts_again_at_a_reset():
    keep_freed_memory()  # as every command does
    cpu = torch.device("cpu")
    devices.reset_peak_memory(cpu)
    np.ones(200_000_000, np.uint8)
    peak = devices.peak_memory(cpu)
    devices.reset_peak_memory(cpu)
    assert peak - devices.peak_memory(cpu) > 150e6


def test_commands_that_run_no_network_import_no_torch(cli, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "data/format_1/out", tmp_path / "out")
    (tmp_path / "rows.jsonl").write_text('{"lang": "en", "reference": "A boat.", "hypothesis": "A coat."}')
    commands = [
        ["--help"],
        ["report", "--out", "out"],
        ["compare", "out", "out"],
        ["wer", "rows.jsonl"],
        ["init", "project"],
        ["prepare", "--testset", "mini"],
    ]
    code = f"""
import sys
from f5bench.cli import main
for words in {commands!r}:
    assert main(words) == 0 and "torch" not in sys.modules, words
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
