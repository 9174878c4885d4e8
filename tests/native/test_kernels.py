"""Builds check_kernels.c for each instruction set, under the address and undefined sanitizers."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from corestage_runtime.ops.native import kernel_names
from tests.support.hardware import only_if

ROOT = Path(__file__).parents[2]
SANITIZE = ["-DCMAKE_C_FLAGS=-fsanitize=address,undefined -fno-sanitize-recover=all"]
SANITIZE += ["-DCORESTAGE_OPTIMIZE=-Og"]
ARM = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"]
ARM += ["-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc"]


def need(present, package):
    if not present:
        pytest.skip(f"needs {package}")


def build(folder, *options):
    need(shutil.which("cmake"), "cmake")
    subprocess.run(
        ["cmake", "-S", ROOT, "-B", folder, "-DCORESTAGE_CHECKS=ON", *options], check=True
    )
    subprocess.run(["cmake", "--build", folder, "--parallel", "2"], check=True)
    return folder / "check_kernels"


def checked(*command, **variables):
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return [line.removeprefix("checked ") for line in result.stdout.splitlines()]


@pytest.mark.slow  # it compiles the core with sanitizers
def test_this_cpus_kernels_equal_the_portable_ones(tmp_path):
    assert checked(build(tmp_path, *SANITIZE)) == kernel_names()


@pytest.mark.slow
def test_avx512_equals_portable_under_simde(tmp_path):
    need(Path("/usr/include/simde").exists(), "libsimde-dev")
    program = build(tmp_path, *SANITIZE, "-DCORESTAGE_EMULATE_AVX512=ON")
    assert checked(program) == ["avx512", "avx512bw", "portable"]


@pytest.mark.slow
def test_arm_equals_portable_under_qemu_and_is_used_only_where_it_exists(tmp_path):
    need(shutil.which("aarch64-linux-gnu-gcc"), "gcc-aarch64-linux-gnu")
    need(shutil.which("qemu-aarch64"), "qemu-user")
    program, qemu = (
        build(tmp_path, *SANITIZE, *ARM),
        ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
    )
    no_leak_check = {"ASAN_OPTIONS": "detect_leaks=0"}  # it needs ptrace, which qemu lacks
    assert checked(*qemu, "-cpu", "neoverse-n1", program, **no_leak_check) == ["neon", "portable"]
    assert checked(*qemu, "-cpu", "cortex-a53", program, "3", **no_leak_check) == ["portable"]


@pytest.mark.slow
@only_if(platform.machine() == "x86_64")
def test_the_optimised_build_is_right_here_and_on_an_x86_without_avx(tmp_path):
    need(shutil.which("qemu-x86_64"), "qemu-user")
    assert checked(program := build(tmp_path)) == kernel_names()
    assert checked("qemu-x86_64", "-cpu", "Nehalem", program) == ["portable"]
