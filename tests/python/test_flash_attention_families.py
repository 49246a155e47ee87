"""FlashAttention 2 and 4 share the name `flash_attn`, and either may be installed alone."""

import pytest


@pytest.mark.parametrize(
    ("family", "files", "reason"),
    [
        ("flash_attn", ["cute/__init__.py"], "has no flash_attn;"),
        ("flash_attn4", ["__init__.py", "cute/__init__.py"], "has no flash-attn-4;"),
    ],
)
def test_the_other_is_absent_with_a_reason(kernfuzz, tmp_path, monkeypatch, family, files, reason):
    (tmp_path / "site/flash_attn/cute").mkdir(parents=True)
    for file in files:
        (tmp_path / "site/flash_attn" / file).touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    result = kernfuzz("fuzz", f"{family}.dense", "--cases", 1)
    assert result.returncode == 3
    assert reason in result.stderr
    assert "Traceback" not in result.stderr
