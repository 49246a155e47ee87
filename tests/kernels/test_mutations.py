"""The changes that `ci/bench mutants` makes."""

import runpy
from pathlib import Path

mutations_of = runpy.run_path(Path(__file__).parents[2] / "bench/mutations.py")["mutations_of"]

SOURCE = """#include <a/b.hpp>
void check_sizes(int n) {
  if (n < 1) fail();
}
void f(float* x, int n) {
  require(n > 0, "n - 1");
  // 1 + 1
  x[2] = std::max(x[n], 0.5F) * !g<int>(n);
  clear(x);
  clear(x);
}
"""


def test_each_token_of_the_arithmetic_is_changed_and_no_check_or_comment():
    edits = [mutation.as_edit(SOURCE) for mutation in mutations_of(SOURCE)]
    assert all(SOURCE.count(old) == 1 for old, _ in edits)
    assert sorted(new.split("\n")[-1].strip() for _, new in edits) == [
        "",
        "",
        "x[2] = std::max(x[n], 0.5F) * g<int>(n);",
        "x[2] = std::max(x[n], 0.5F) + !g<int>(n);",
        "x[2] = std::min(x[n], 0.5F) * !g<int>(n);",
        "x[3] = std::max(x[n], 0.5F) * !g<int>(n);",
    ]
