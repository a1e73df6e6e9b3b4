"""The examples, built as an outside project against an installed Kiln and against a fetched one."""

import os
import re
import shutil

import pytest

from support import BUILD, EMULATOR, ROOT, git_url_of_working_tree, run

PRINTS = {"softmax": [0.5, 0.5, 0.25, 0.75], "row_sums": [3, 7.5], "own_buffers": [0.75, 11.5, 23]}


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.rglob("libkiln.a")).parent


@pytest.fixture(scope="module")
def check_example(tmp_path_factory, is_emulated):
    folder = tmp_path_factory.mktemp("driver")
    env = {"KILN_CACHE_DIR": folder / "cache", "KILN_NVRTC": os.environ.get("KILN_NVRTC", BUILD / "lib")}
    if is_emulated:
        (folder / "libcuda.so.1").symlink_to(EMULATOR)
        env |= {"KILN_NVRTC": EMULATOR, "LD_LIBRARY_PATH": folder}

    def check(program):
        assert list(map(float, run(program, env=env).split())) == pytest.approx(PRINTS[program.name])

    return check


def build(source, folder, *flags):
    run("cmake", "-S", source, "-B", folder, "-G", "Ninja", *flags)
    run("cmake", "--build", folder, "--parallel", str(os.cpu_count()))
    return folder


def links_shared_kiln(program):
    return "libkiln.so" in run("readelf", "--dynamic", program)


@pytest.fixture(scope="module", params=["static", "shared"])
def found(request, prefix, tmp_path_factory):
    is_shared = request.param == "shared"
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DBUILD_SHARED_LIBS={is_shared}"]
    folder = build(ROOT / "examples", tmp_path_factory.mktemp(request.param), *flags)
    assert links_shared_kiln(folder / "softmax") == is_shared
    return folder


@pytest.mark.parametrize("name", PRINTS)
def test_find_package(found, check_example, name):
    if name == "own_buffers" and not (found / name).exists():
        pytest.skip("this example needs the CUDA toolkit")
    check_example(found / name)


def write_project_in_c(folder, getting_kiln):
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(only_c C)
        {getting_kiln}
        add_executable(row_sums "{ROOT}/examples/row_sums.c")
        target_link_libraries(row_sums kiln::kiln)""")


def test_find_package_from_a_project_in_c_alone(prefix, tmp_path, check_example):
    write_project_in_c(tmp_path, "find_package(kiln REQUIRED)")
    check_example(build(tmp_path, tmp_path / "out", f"-DCMAKE_PREFIX_PATH={prefix}") / "row_sums")


def test_a_project_in_c_alone_gets_the_shared_library_from_a_subproject(tmp_path):
    write_project_in_c(tmp_path, f'add_subdirectory("{ROOT}" kiln)')
    run("cmake", "-S", tmp_path, "-B", tmp_path / "out", "-G", "Ninja")
    assert "libkiln.so" in run("ninja", "-C", tmp_path / "out", "-t", "commands", "-s", "row_sums")


def test_an_application_ships_its_recording_as_one_executable(prefix, tmp_path, is_emulated):
    source = (ROOT / "examples/softmax.cpp").read_text()
    embedding = "rt({.bundles = {kiln::Resource::in_memory({kernels, kernels_size})}, .strict = true});"
    (tmp_path / "shipped.cpp").write_text('#include "kernels.h"\n' + source.replace("rt;", embedding))
    nvrtc = EMULATOR if is_emulated else os.environ.get("KILN_NVRTC", BUILD / "lib")
    driver = {"KILN_DRIVER": EMULATOR if is_emulated else None, "KILN_CACHE_DIR": tmp_path / "unused"}
    arch = re.search(
        r"sm_\d+", run(prefix / "bin/kiln", "doctor", env=driver | {"KILN_NVRTC": "none"}, status=1)
    )[0]
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(shipped CXX)
        find_package(kiln REQUIRED)
        add_executable(recorded "{ROOT}/examples/softmax.cpp")
        add_executable(shipped EXCLUDE_FROM_ALL shipped.cpp)
        target_link_libraries(recorded kiln::kiln)
        target_link_libraries(shipped kiln::kiln)
        kiln_embed_bundle(shipped NAME kernels WORKLOADS calls.json ARCHS {arch} NVRTC "{nvrtc}")""")
    folder = build(tmp_path, tmp_path / "out dir", f"-DCMAKE_PREFIX_PATH={prefix}")
    recording = {
        "KILN_RECORD": tmp_path / "calls.json",
        "KILN_NVRTC": nvrtc,
        "KILN_CACHE_DIR": folder / "cache",
    }
    expected = run(folder / "recorded", env=driver | recording)
    run("cmake", "--build", folder, "--target", "shipped", env={"KILN_DRIVER": "/nowhere/libcuda.so.1"})
    program = (folder / "shipped").rename(tmp_path / "shipped")
    shutil.rmtree(folder)
    assert run(program, env=driver | {"KILN_NVRTC": "none", "KILN_NO_FALLBACK": 1}) == expected


@pytest.mark.parametrize("is_shared", [False, True])
def test_pkg_config(libdir, tmp_path, check_example, is_shared):
    query = ["pkg-config", "--cflags", "--libs", *([] if is_shared else ["--static"]), "kiln"]
    flags = run(*query, env={"PKG_CONFIG_PATH": libdir / "pkgconfig"})
    flags = f"{flags} -Wl,-rpath,{libdir}" if is_shared else flags.replace("-lkiln", "-l:libkiln.a")
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run("cc", *strict, ROOT / "examples/row_sums.c", "-o", tmp_path / "row_sums", *flags.split())
    assert links_shared_kiln(tmp_path / "row_sums") == is_shared
    check_example(tmp_path / "row_sums")


def test_the_c_header_needs_no_dlpack_on_the_system(prefix, tmp_path):
    for header in ("stddef.h", "stdint.h"):
        (tmp_path / header).touch()
    flags = ["-nostdinc", "-I", tmp_path, "-I", prefix / "include"]
    assert "kiln/dlpack.h" in run("cc", "-M", *flags, prefix / "include/kiln/kiln.h", env={"CPATH": None})


def test_the_installed_files_name_no_folder_of_the_build(prefix):
    texts = [file for file in prefix.rglob("*") if file.suffix in (".cmake", ".pc")]
    assert len(texts) >= 4
    assert [file for file in texts if re.search(f"{ROOT}|{prefix.parent}|/usr/", file.read_text())] == []


def test_the_installed_command_finds_its_emulator(prefix, tmp_path):
    output = run(prefix / "bin/kiln", "run", "y = s * 2", "s=21", "--emulate", "--cache-dir", tmp_path)
    assert "y: i64[] = 42" in output


def test_the_shared_library_exports_the_public_api_and_nothing_else(prefix, libdir):
    headers = "".join(file.read_text() for file in (prefix / "include/kiln").glob("*.h*"))
    classes = set(re.findall(r"class KILN_API (\w+)", headers))
    functions = set(re.findall(r"^KILN_(?:API|FALLIBLE) .*?([\w+*/-]+)\(", headers, re.MULTILINE))
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", "-j", libdir / "libkiln.so").splitlines()
    names = {re.sub(r"^(.* for )?(kiln::)?(detail::)?|(::|\().*", "", symbol) for symbol in symbols}
    assert names == classes | functions


def test_fetch_content_builds_the_library_alone(tmp_path, check_example):
    url = git_url_of_working_tree(tmp_path / "repository")
    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    run("cmake", "-S", examples, "-B", tmp_path / "fetched", "-G", "Ninja", f"-DKILN_GIT_URL={url}")
    # With the usual flags, and the build in the usual place, ccache knows the files.
    source = tmp_path / "fetched/_deps/kiln-src"
    flags = [f"-DFETCHCONTENT_SOURCE_DIR_KILN={source}", "-DCMAKE_CXX_FLAGS=-O2 -DNDEBUG"]
    folder = build(examples, source / "build", f"-DKILN_GIT_URL={url}", *flags)
    check_example(folder / "softmax")
    check_example(folder / "row_sums")
    targets = {path.name for path in (folder / "_deps/kiln-build").rglob("kiln*.dir")}
    assert targets == {"kiln_objects.dir", "kiln_static.dir", "kiln_shared.dir"}
