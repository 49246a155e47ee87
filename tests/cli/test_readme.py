"""The README's commands and output, the examples in --help, and the manual's links.

The README's `sh` blocks run in order, in one folder. A command must exit with 0 unless its comment
says `exits N`, and must print whatever its comment gives as `prints "..."`. A `text` block is the
whole output of the first command in the block before it.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec

import pytest
from conftest import BUILD, PROGRAM, ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PARTS = BUILD / "lib/kernfuzz"
CASES = "200"


@dataclass
class Command:
    words: list[str]
    comment: str
    output: str = ""


def readme_commands():
    commands, first = [], 0
    for language, block in FENCED.findall(README.read_text()):
        if language == "text":
            commands[first].output = block
            continue
        assert language == "sh", "a block of the README must be sh or text"
        first = len(commands)
        for line in block.replace("\\\n", " ").splitlines():
            code, _, comment = line.partition(" # ")
            commands += [Command(shlex.split(part), comment) for part in code.split(" && ")]
    return commands


def bounded(words):
    """With a seed and a number of cases, in place of a time."""
    if "--time" in words:
        at = words.index("--time")
        # Cut from the run, so it is checked here.
        assert re.fullmatch(r"(\d+[hms])+", words[at + 1])
        words = words[:at] + words[at + 2 :]
    for option, value in [("--cases", CASES), ("--seed", "1"), ("--jobs", "1")]:
        if option not in words:
            words = [*words, option, value]
    return words


def invocation(words):
    """The same command, on the program that is already built."""
    program, *arguments = words
    if program == "./kernfuzz":
        if arguments[0] == "verify":
            arguments += ["--shape", "8x64", "--rounds", "12"]
        is_bounded = arguments[0] in ("fuzz", "verify", "nightly")
        return [PROGRAM, *(bounded(arguments) if is_bounded else arguments)]
    if program == "pytest":
        return [sys.executable, "-m", *words]
    pytest.fail(f"this test does not know how to run: {shlex.join(words)}")


def commit_everything(folder):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in [["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "test"]]:
        subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True)


def without_times(text):
    return re.sub(r"\d+\.\d s\b", "TIME", text)


def test_the_readme_has_no_code_outside_its_blocks():
    assert not re.findall(r"^(?: {4}|\t).*", FENCED.sub("", README.read_text()), re.MULTILINE)


@pytest.mark.skipif(
    not (find_spec("torch") and (PARTS / "torch.so").exists() and (PARTS / "faulty.so").exists()),
    reason="the README's commands need PyTorch, LibTorch and Highway",
)
def test_the_readmes_commands_do_what_it_says(tmp_path):
    checkout = tmp_path / "checkout"
    for folder in ["corpus", "tests/inputs"]:
        shutil.copytree(ROOT / folder, checkout / folder)
    environment = os.environ | {
        "KERNFUZZ_CACHE": str(tmp_path / "cache"),
        "KERNFUZZ_COMMAND": "./kernfuzz",
        "KERNFUZZ_PYTHON": sys.executable,
        "CUDA_VISIBLE_DEVICES": "",
    }
    commands = readme_commands()
    assert commands[0].output, "the README opens with a real finding"
    for command in commands:
        if command.words == ["ci/test"]:
            continue
        if "needs nvcc" in command.comment and not shutil.which("nvcc"):
            continue
        if "once it is committed" in command.comment:
            commit_everything(checkout)
        result = subprocess.run(
            invocation(command.words),
            cwd=checkout,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        transcript = f"{shlex.join(command.words)}\n{result.stdout}{result.stderr}"
        status = re.search(r"exits (\d)", command.comment)
        assert result.returncode == (int(status[1]) if status else 0), transcript
        for claim in re.findall(r'prints "(.*?)"', command.comment):
            assert claim in result.stdout, transcript
        if command.output:
            assert without_times(result.stdout) == without_times(command.output), transcript
    for report in ["summary.md", "random.xml", "random.html"]:
        assert (checkout / "nightly" / report).exists()


def help_of(*command):
    result = subprocess.run(
        [PROGRAM, *command, "--help"], capture_output=True, text=True, check=True
    )
    return result.stdout


def commands_under(*command):
    listing = help_of(*command).partition("SUBCOMMANDS:\n")[2]
    for name in re.findall(r"^  (\w+)", listing, re.MULTILINE):
        yield (*command, name)
        yield from commands_under(*command, name)


@pytest.mark.parametrize(
    "command",
    [(), *commands_under()],
    ids=lambda command: " ".join(["kernfuzz", *command]),
)
def test_help_shows_an_example_that_parses(command):
    examples = re.findall(
        r"^Example: (.*?)(?=\n\n|\nExample: |\Z)", help_of(*command), re.MULTILINE | re.DOTALL
    )
    assert examples
    for example in examples:
        assert "\n" not in example.strip(), "it is wrapped, so it cannot be pasted"
        program, *words = shlex.split(example)
        assert [program, *words[: len(command)]] == ["kernfuzz", *command]
        # Unknown arguments are the last thing that the parser checks, and then nothing is run.
        words.insert(words.index("--") if "--" in words else len(words), "--no-such-option")
        result = subprocess.run([PROGRAM, *words], capture_output=True, text=True, check=False)
        assert result.returncode == 2
        assert re.search(r"not expected: --no-such-option( --)?;", result.stderr)


def prose_of(page):
    return FENCED.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them: a heading that comes again gets -1, -2 and so on."""
    anchors, slugs = set(), []
    for heading in re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE):
        slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        anchors.add(f"{slug}-{slugs.count(slug)}" if slug in slugs else slug)
        slugs.append(slug)
    return anchors


def links_of(page):
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    return [link for link in links if "://" not in link]


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert [link for link in links_of(page) if not resolves(link, page)] == []


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links_of(README))
