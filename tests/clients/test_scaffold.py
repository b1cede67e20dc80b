"""`ottla policy new` and `build`, with real Cargo and a binary that is far from any checkout."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import Ottla, wait_for
from harness.paths import OTTLA, REPOSITORY

# The group takes turns in `target/scaffold`.
pytestmark = [pytest.mark.ottla_only, pytest.mark.xdist_group("cargo")]

WASM = b"\0asm"


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a command line with an installed `ottla`. The crates share what Cargo has built."""
    installed = tmp_path_factory.mktemp("bin")
    shutil.copy(OTTLA, installed / "ottla")
    shared = {
        "PATH": f"{installed}{os.pathsep}{os.environ['PATH']}",
        "CARGO_TARGET_DIR": str(REPOSITORY / "target/scaffold"),
    }

    def run(line, cwd, *, fails=False, **variables):
        program, *arguments = shlex.split(line)
        result = subprocess.run(
            [shutil.which(program, path=shared["PATH"]), *arguments],
            cwd=cwd,
            env=os.environ | shared | variables,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert bool(result.returncode) == fails, result.stdout + result.stderr
        return result

    return run


@pytest.fixture
def crate(shell, tmp_path):
    shell("ottla policy new mine --kind retention", tmp_path)
    return tmp_path / "mine"


@pytest.mark.parametrize(
    ("kind", "directory", "name"),
    [
        ("hotset", "warm", "warm"),
        ("retention", "deep/7 days.v2", "policy-7-days-v2"),
        ("compression", ".", "outer-space"),
        ("placement", "match", "match"),
    ],
)
def test_a_new_crate_passes_its_test_builds_and_loads(shell, tmp_path, kind, directory, name):
    (tmp_path / "Cargo.toml").write_text('[workspace]\nmembers = ["other"]\n')
    cwd = tmp_path / "outer space"
    cwd.mkdir()

    advice = shell(f"ottla policy new '{directory}' --kind {kind}", cwd).stdout
    build, load = advice.splitlines()[-2:]
    assert "1 passed" in shell("cargo test", cwd / directory).stdout
    built = shell(build, cwd)
    assert "warning" not in built.stderr
    module = Path(built.stdout.removesuffix("\n"))
    assert module == Path(directory, f"{name}.wasm") == Path(shlex.split(load)[3])

    policies = tmp_path / "policies"
    policies.mkdir()
    shutil.copy(cwd / module, policies)
    with Ottla(tmp_path / "broker", {}, env={"OTTLA_POLICY_DIR": str(policies)}) as broker:
        wait_for("the policy to load", lambda: f"policy `{name}` for {kind}" in broker.log())


def test_dependencies_have_the_versions_that_the_sdk_was_tested_with(shell, crate):
    shell("cargo tree", crate)

    def checksums(directory):
        lines = (directory / "Cargo.lock").read_text().splitlines()
        return {line for line in lines if line.startswith("checksum")}

    assert set() < checksums(crate) < checksums(REPOSITORY)


def test_a_member_of_a_workspace_builds_into_a_directory(shell, tmp_path):
    built = shell(f"ottla policy build policies/default-hotset --out '{tmp_path}'", REPOSITORY)
    module = tmp_path / "default-hotset.wasm"
    assert built.stdout == f"{module}\n"
    assert list(tmp_path.iterdir()) == [module]
    assert module.read_bytes().startswith(WASM)


def test_a_compiler_error_is_shown_and_leaves_the_last_module(shell, crate):
    shell("ottla policy build . --out live.wasm", crate)
    (crate / "src/lib.rs").write_text("fn broken() -> u8 { missing }")
    failed = shell("ottla policy build . --out live.wasm", crate, fails=True)
    assert "cannot find value `missing`" in failed.stderr
    assert "rustup target add" not in failed.stderr
    assert failed.stdout == ""
    assert (crate / "live.wasm").read_bytes().startswith(WASM)


def test_build_says_how_to_get_cargo(shell, crate):
    assert "install Rust" in shell("ottla policy build .", crate, fails=True, PATH="").stderr


def test_build_says_how_to_get_the_target(shell, crate, tmp_path):
    rustc = tmp_path / "rustc-without-targets"
    rustc.write_text(f'#!/bin/sh\nexec rustc --sysroot "{tmp_path}" "$@"\n')
    rustc.chmod(0o755)
    variables = {"RUSTC": str(rustc), "CARGO_TARGET_DIR": "relative"}
    failed = shell("ottla policy build mine", tmp_path, fails=True, **variables)
    assert "run `rustup target add wasm32-unknown-unknown`" in failed.stderr.splitlines()[-1]
    assert (tmp_path / "relative").is_dir()
