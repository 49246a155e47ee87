"""kernfuzz.check, and a corpus as tests."""

import json

import pytest
from python_support import run_python, write, write_case

pytest.importorskip("numpy")

TARGETS = """
    @target
    def good(x):
        return softmax(x)

    @kernfuzz.target("softmax", framework="numpy", sizes={"rows": {"max": 8}})
    def bad(x):
        return softmax(x) * (1 if x.shape[-1] < 5 else 2)
"""


@pytest.fixture
def project(tmp_path):
    write(tmp_path, TARGETS, "tests/kernels.py")
    corpus = tmp_path / "tests/corpus"
    corpus.mkdir()
    write_case(corpus, name="narrow.json", x=[1, 4])
    write_case(corpus, name="wide.json", x=[1, 5])
    write_case(corpus, name="tall.json", x=[9, 1])
    write_case(corpus, "rms_norm", "norm.json")
    return tmp_path


def outcomes(folder, *arguments):
    result = run_python(folder, "-m", "pytest", "-v", "-p", "no:hypothesispytest", *arguments)
    lines = [line.split() for line in result.stdout.splitlines() if line.endswith("%]")]
    return {words[0].split("/")[-1]: words[1] for words in lines}, result.stdout


def test_check_fails_a_test_with_the_shrunk_finding(project):
    source = """
        import kernfuzz
        from kernels import bad, good, softmax, target

        @target
        def here(x):
            return softmax(x)

        def test_good():
            assert kernfuzz.check(good, cases=20)["cases"] == 20

        def test_here():
            kernfuzz.check(here, cases=5)

        def test_bad():
            kernfuzz.check(bad, cases=20)

        def test_local():
            kernfuzz.check(target(lambda x: x))

        test_corpus = kernfuzz.corpus_tests(bad, "corpus")
    """
    found, text = outcomes(project, write(project, source, "tests/test_it.py", prelude=""))
    assert {name.split("::")[1]: outcome for name, outcome in found.items()} == {
        "test_good": "PASSED",
        "test_here": "PASSED",
        "test_bad": "FAILED",
        "test_local": "FAILED",
        "test_corpus[narrow.json]": "PASSED",
        "test_corpus[tall.json]": "SKIPPED",
        "test_corpus[wide.json]": "FAILED",
    }
    assert "wrong output in kernels.py:bad" in text
    assert (project / "tests/kernfuzz-corpus").is_dir()
    assert "width >= 5" in text
    assert "declare it at the top level" in text


def test_the_plugin_collects_a_test_for_each_case_file(project):
    (project / "tests/corpus/settings.json").write_text("{}")
    (project / "tests/corpus/cut.json").write_text('{"format": 1, "op": ')
    plugin = ["-p", "kernfuzz.pytest_plugin", "--kernfuzz-target=tests/kernels.py:bad"]
    found, text = outcomes(project, *plugin, "tests/corpus")
    assert found == {
        "cut.json::bad": "FAILED",
        "narrow.json::bad": "PASSED",
        "norm.json::bad": "SKIPPED",
        "tall.json::bad": "SKIPPED",
        "wide.json::bad": "FAILED",
    }
    assert "wrong output" in text


def test_a_known_finding_is_an_expected_failure_from_any_folder(project):
    target, known = "kernels.py:bad", "corpus/accepted.json"
    entry = {"target": target, "check": "mismatch", "output": "out", "needs": ["width>=5"]}
    entry |= {"case": "wide.json", "reason": 'the "op" is doubled'}
    (project / "tests" / known).write_text(json.dumps({"format": 1, "known": [entry]}))
    (project / "tests/corpus/known.json").write_text('{"format": 1, "known": [], "op": 0}')
    source = f"import kernfuzz\ntest = kernfuzz.corpus_tests({target!r}, 'corpus', known={known!r})"
    name = write(project, source, "tests/test_it.py", prelude="")
    plugin = ["-p", "kernfuzz.pytest_plugin", f"--kernfuzz-target=tests/{target}"]
    for arguments in [[name], [*plugin, f"--kernfuzz-known=tests/{known}", "tests/corpus"]]:
        found, text = outcomes(project, *arguments, "-rx")
        assert sorted(found.values()) == ["PASSED", "SKIPPED", "SKIPPED", "XFAIL"], text
        assert 'the "op" is doubled' in text


@pytest.mark.nightly
def test_what_is_incomplete_fails_unless_it_is_allowed(project):
    source = """
        @target
        def picky(x):
            if x.shape[-1] != 4:
                raise kernfuzz.Refusal("only 4")
            return softmax(x)

        def test_strict():
            kernfuzz.check(picky, cases=100)

        def test_lenient():
            assert kernfuzz.check(picky, cases=100, allow_incomplete=True)["untested"]

        test_cases = kernfuzz.corpus_tests(picky, "linking")
        test_allowed = kernfuzz.corpus_tests(picky, "linking", allow_incomplete=True)
        test_empty = kernfuzz.corpus_tests(picky, "empty")
    """
    for folder in ("linking", "empty"):
        (project / "tests" / folder).mkdir()
    (project / "tests/linking/to").symlink_to("../corpus")
    for width in (6, 7):
        write_case(project / "tests/corpus", name=f"{width}.json", x=[1, width])
    name = write(project, source, "tests/test_it.py")
    found, text = outcomes(project, name, "-k", "not json or wide")
    assert {name.split("::")[-1]: outcome for name, outcome in found.items()} == {
        "test_strict": "FAILED",
        "test_lenient": "PASSED",
        "wide.json]": "SKIPPED",
        "test_empty": "FAILED",
    }
    assert "FAILED tests/test_it.py::test_cases[to/wide.json]" in text
    assert "over three quarters" in text

    plugin = ["-p", "kernfuzz.pytest_plugin", f"--kernfuzz-target={name}:picky", "tests/corpus"]
    assert outcomes(project, *plugin)[0]["wide.json::picky"] == "FAILED"
    found, _ = outcomes(project, *plugin, "--kernfuzz-allow-incomplete")
    assert (found["narrow.json::picky"], found["wide.json::picky"]) == ("PASSED", "SKIPPED")
