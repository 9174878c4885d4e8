"""Builds the C checks for each instruction set, under the address and undefined sanitizers."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from corestage_runtime.native import LIBRARY, kernel_names
from tests.support.hardware import only_if

ROOT = Path(__file__).parents[2]
SANITIZE = ["-DCMAKE_C_FLAGS=-fsanitize=address,undefined -fno-sanitize-recover=all"]
SANITIZE += ["-DCORESTAGE_OPTIMIZE=-Og"]
ARM = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"]
ARM += ["-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc"]

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]  # most of them compile the core


def need(present, package):
    if not present:
        pytest.skip(f"needs {package}")


def build(folder, *options):
    need(shutil.which("cmake"), "cmake")
    options = ["-DCORESTAGE_CHECKS=ON", *SANITIZE, *options]
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, *options], check=True)
    subprocess.run(["cmake", "--build", folder, "--parallel", "2"], check=True)
    return folder / "check_kernels"


def checked(*command, **variables):
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return [line.removeprefix("checked ") for line in result.stdout.splitlines()]


def test_this_cpus_kernels_equal_the_reference(tmp_path):
    assert checked(build(tmp_path)) == kernel_names()


def test_newer_x86_kernels_equal_the_reference_on_models_of_their_instructions(tmp_path):
    program = build(tmp_path, "-DCORESTAGE_EMULATE_X86=ON")
    assert checked(program) == ["amx", "avx512bf16", "avx512", "avx512bw", "avxvnni", "portable"]


def test_arm_kernels_equal_the_reference_and_are_used_only_where_they_exist(tmp_path):
    need(shutil.which("aarch64-linux-gnu-gcc"), "gcc-aarch64-linux-gnu")
    need(shutil.which("qemu-aarch64"), "qemu-user")
    program = build(tmp_path, *ARM)

    def checked_on(cpu, *names):
        qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu]
        # The leak check needs ptrace, which qemu lacks.
        return checked(*qemu, program, *names, ASAN_OPTIONS="detect_leaks=0")

    # Each CPU is asked for its own kernels, and for the newer ones that it must not offer.
    assert checked_on("max,pauth=off", "i8mm") == ["i8mm"]  # pointer signing is slow to emulate
    assert checked_on("neoverse-n1", "i8mm", "neon") == ["neon"]
    assert checked_on("cortex-a53") == ["portable"]


@only_if(platform.machine() == "x86_64")
def test_the_installed_core_is_right_here_and_on_an_x86_without_avx(tmp_path):
    need(shutil.which("qemu-x86_64"), "qemu-user")
    program, sources = tmp_path / "check_kernels", Path(__file__).parent.glob("*.c")
    linked = [LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-lm"]
    subprocess.run(["gcc", "-O2", f"-I{ROOT}/native", *sources, *linked, "-o", program], check=True)
    assert checked(program) == kernel_names()
    assert checked("qemu-x86_64", "-cpu", "Nehalem", program) == ["portable"]
