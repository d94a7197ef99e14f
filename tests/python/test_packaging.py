"""Installs Pumice into an empty folder by each route, and runs the demo's model there."""

import importlib.metadata
import os
import re
import shutil
import sys
import zipfile

import pytest

from support import DIGITS, ROOT, code_blocks, run_command

slow = pytest.mark.slow
SCRIPT = """
import numpy, pumice
model = pumice.load("examples/digits/model.pte")
print(model(numpy.load("examples/digits/sample.npy")).argmax(), pumice.__file__)
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after installing, since the package must be relocatable."""
    folder = tmp_path_factory.mktemp("install")
    run_command("cmake", "--install", ROOT / "build" / "release", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's folder, with the README's program and a copy of the model."""
    shutil.copytree(DIGITS, tmp_path / "examples" / "digits")
    (tmp_path / "main.cpp").write_text(code_blocks("README.md", "cpp")[0])
    monkeypatch.chdir(tmp_path)
    for name in ("PYTHONPATH", "PUMICE_VALIDATE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def _system_vulkan(monkeypatch):
    """Stands in for the system's loader and driver, which a machine with no GPU may lack."""
    monkeypatch.setenv("PUMICE_VULKAN_LOADER", f"{sys.prefix}/lib/libvulkan.so.1")
    monkeypatch.setenv("VK_ADD_DRIVER_FILES", f"{sys.prefix}/share/vulkan/icd.d")


def build_with_cmake(project, text, *definitions):
    (project / "CMakeLists.txt").write_text(text)
    run_command("cmake", "-G", "Ninja", "-B", "out", *definitions)
    run_command("cmake", "--build", "out", "--target", "app")
    return run_command(project / "out" / "app")


def test_find_package(prefix, project):
    text = code_blocks("docs/getting-started.md", "cmake")[0]
    assert build_with_cmake(project, text, f"-DCMAKE_PREFIX_PATH={prefix}") == "7\n"


@slow
@pytest.mark.usefixtures("_system_vulkan")
def test_add_subdirectory(project):
    text = code_blocks("docs/getting-started.md", "cmake")[0]
    text = text.replace("find_package(pumice REQUIRED)", f'add_subdirectory("{ROOT}" pumice)')
    assert (
        build_with_cmake(
            project,
            text,
            "-DPUMICE_FETCH_DEPENDENCIES=ON",
            "-DCMAKE_UNITY_BUILD=ON",
            "-DCMAKE_UNITY_BUILD_BATCH_SIZE=12",
        )
        == "7\n"
    )


def test_pkg_config(prefix, project):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    flags = run_command("pkg-config", "--cflags", "--libs", "pumice", env=environment).split()
    run_command("c++", "-std=c++20", "main.cpp", *flags, f"-Wl,-rpath,{prefix / 'lib'}", "-o", "app")
    assert run_command(project / "app") == "7\n"


@pytest.mark.parametrize(("language", "printed"), [("c", "10 scores\n"), ("cpp", "1.00\n")])
def test_the_programs_of_the_model_guide(prefix, project, language, printed):
    (project / f"main.{language}").write_text(code_blocks("docs/model.md", language)[0])
    text = code_blocks("docs/getting-started.md", "cmake")[0].replace("main.cpp", f"main.{language}")
    text = re.sub(r"project\(.*\)", "project(app C CXX)", text)
    assert build_with_cmake(project, text, f"-DCMAKE_PREFIX_PATH={prefix}") == printed


def test_the_code_of_the_graph_guide(prefix, project):
    whole, aside = code_blocks("docs/compute-graph.md", "cpp")
    body = whole.replace("graph.set_output_tensor", aside + "graph.set_output_tensor")
    (project / "main.cpp").write_text(f"""
        #include <pumice/compute_graph.h>
        #include <iostream>
        int main() {{ {body} for (float value : result) std::cout << value; }}
    """)
    text = code_blocks("docs/getting-started.md", "cmake")[0]
    assert build_with_cmake(project, text, f"-DCMAKE_PREFIX_PATH={prefix}") == "100" * 7


def test_the_executorch_target_registers_the_backend(prefix, project):
    """The wheel's runtime is a Python extension, so the application is a library that Python loads."""
    package = importlib.metadata.distribution("executorch").locate_file("executorch")
    (project / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.26)
        project(app CXX)
        find_package(pumice REQUIRED)
        find_package(executorch REQUIRED PATHS "{package}/share/cmake")
        add_library(app MODULE)
        target_include_directories(app PRIVATE "{package}/include/executorch/runtime/core/portable_type/c10")
        target_compile_definitions(app PRIVATE C10_USING_CUSTOM_GENERATED_MACROS)
        target_link_libraries(app PRIVATE _portable_lib pumice::executorch)
    """)
    run_command("cmake", "-G", "Ninja", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run_command("cmake", "--build", "out")
    script = code_blocks("docs/executorch.md", "python")[0]
    script = script.replace("import pumice.executorch", "import ctypes; ctypes.CDLL('out/libapp.so')")
    run_command(sys.executable, "-c", script)


def test_the_installed_command_runs(prefix, project):
    run_command(
        prefix / "bin" / "pumice", "run", DIGITS / "model.pte", "-i", DIGITS / "sample.npy", "-o", "out"
    )
    assert list(project.glob("out/*.npy"))


def test_only_the_public_api_is_exported(prefix):
    symbols = run_command("nm", "--dynamic", "--demangle", "--defined-only", prefix / "lib" / "libpumice.so")
    names = [line.split(maxsplit=2)[2] for line in symbols.splitlines()]
    assert any(name.startswith("pumice::Model::run") for name in names)
    public = re.compile(r"([a-z ]+ for )?pumice(_|::(?!(gpu|ir|kernels|passes|ops|runtime|formats)::))")
    assert [name for name in names if not public.match(name)] == []


def check_pip_install(project, requirement):
    run_command(sys.executable, "-m", "venv", "venv")
    run_command("venv/bin/pip", "install", requirement)

    assert run_command("venv/bin/python", "-c", SCRIPT).startswith(f"7 {project}")
    assert "forward" in run_command("venv/bin/pumice", "inspect", DIGITS / "model.pte")
    assert "torch" not in run_command("venv/bin/pip", "freeze")


@slow
@pytest.mark.usefixtures("_system_vulkan")
def test_pip_installs_from_git(project):
    check_pip_install(project, f"git+{ROOT.as_uri()}")


@slow
@pytest.mark.usefixtures("_system_vulkan")
def test_the_wheel_is_small_and_self_contained(project):
    run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
    (wheel,) = project.glob("dist/pumice-*-cp312-abi3-*.whl")
    assert wheel.stat().st_size < 15_000_000
    assert any("libglslang" in name for name in zipfile.ZipFile(wheel).namelist())
    check_pip_install(project, wheel)
