"""The manual's examples run, its reference lists the functions that exist, and its links lead somewhere."""

import inspect
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

import kiln
import manual
from support import BUILD, EMULATOR, ROOT, run

END_OF_BLOCK = "<end of block>\n"
EMULATED = {"KILN_DRIVER": EMULATOR, "KILN_NVRTC": EMULATOR, "KILN_EMULATOR_ARCH": "sm_90"}


def matches(shown, printed):
    """`...` stands for any text."""
    pattern = ".*".join(map(re.escape, shown.strip().split("...")))
    return re.fullmatch(pattern, printed.strip(), re.DOTALL) is not None


def follow(blocks, folder, prefix, env):
    """Does what a reader would, in one shell: saves the blocks that name a file, and runs the others.

    A block of text is what the block before it must print.
    """
    commands, promises = [], []
    for block in blocks:
        if block.file_name:
            (folder / block.file_name).write_text(block.code)
        elif block.language == "text":
            promises[-1] = block.code
        elif block.language == "python":
            commands.append(f"python3 -c {shlex.quote(block.code)}")
            promises.append("\n".join(block.promised_prints))
        else:
            assert block.language == "sh", f"nothing runs this block:\n{block.code}"
            commands.append(block.code)
            promises.append("...")
    # `set -e` overlooks a failure before `&&`, so each of those ends a command here.
    script = "".join(f"{command}\nprintf '{END_OF_BLOCK}'\n" for command in commands).replace(" && ", "\n")
    path = os.pathsep.join([str(Path(sys.executable).parent), str(BUILD / "bin"), os.environ["PATH"]])
    tools = {"PATH": path, "PYTHONPATH": BUILD / "python", "CMAKE_GENERATOR": "Ninja"}
    env = env | tools | {"PREFIX": prefix, "KILN_CACHE_DIR": folder / "cache"}
    outputs = run("bash", "-ec", f"exec 2>&1\n{script}", cwd=folder, env=env).split(END_OF_BLOCK)[:-1]
    for command, shown, printed in zip(commands, promises, outputs, strict=True):
        assert matches(shown, printed), f"{command}\nprinted\n{printed}\nbut the manual shows\n{shown}"


def test_the_examples_of_the_readme(tmp_path, prefix):
    installing, *examples = manual.blocks("README.md")
    # These cannot run inside the tests. test_wheel.py installs with pip, and command_test.cpp runs the demo.
    commands = [line.partition("#")[0].strip() for line in installing.code.splitlines()]
    assert commands == ["pip install '.[cu13]'", "tools/demo.sh", "tools/test.sh"]
    assert all(os.access(ROOT / script, os.X_OK) for script in commands[1:])
    follow(examples, tmp_path, prefix, EMULATED)
    assert {"example", "app.kiln"} <= {file.name for file in tmp_path.iterdir()}


def test_the_example_of_batch_invariance(tmp_path):
    follow(manual.blocks("docs/batch-invariance.md"), tmp_path, tmp_path, EMULATED)


def test_the_tutorial(tmp_path, prefix):
    # Its first block chooses the emulator, so that its sm_90 suits any machine.
    follow(manual.blocks("docs/tutorial.md"), tmp_path, prefix, dict.fromkeys(EMULATED))
    assert (tmp_path / "build/search").exists()


@pytest.mark.parametrize(
    "example",
    [
        [("sh", "false && true\n")],
        [("sh", "echo 1\n"), ("text", "2\n")],
        [("python", "print(1)    # 2\n")],
        [("cpp", "int main() {}\n")],
    ],
)
def test_an_example_that_fails_or_prints_something_else_is_caught(tmp_path, example):
    with pytest.raises(AssertionError):
        follow([manual.Block(*block) for block in example], tmp_path, tmp_path, {})


def documented_functions():
    """Each name with its parameters. A function that is shown without any has those of the one before it."""
    for page in manual.PAGES:
        for cell in manual.first_column(page, "Function"):
            parameters = None
            for name, given in re.findall(r"`(\w+)(?:\((.*?)\))?`", cell):
                parameters = given.split(", ") if given else parameters
                yield name, parameters


def test_the_reference_lists_each_function_once_with_its_parameters():
    documented = [
        (name, [parameter.partition("=")[0] for parameter in parameters])
        for name, parameters in documented_functions()
    ]
    assert sorted(documented) == sorted(kiln._native.builtins())


def test_the_reference_gives_the_defaults_that_python_declares():
    shown, declared = {}, {}
    for name, parameters in documented_functions():
        signature = inspect.signature(getattr(kiln, name))
        for parameter, default in (text.split("=") for text in parameters if "=" in text):
            shown[name, parameter] = eval(default, {"f32": "f32"})
            declared[name, parameter] = signature.parameters[parameter].default
    assert shown == declared != {}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", manual.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each as a file and an anchor."""
    text = re.sub(r"`.*?`", "", manual.prose(page))
    for path, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", text):
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in [*manual.PAGES, *(ROOT / "examples").rglob("*.md")]
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {file for file, _ in links(ROOT / "README.md")}
    assert {page.resolve() for page in (ROOT / "docs").glob("*.md")} - listed == set()
