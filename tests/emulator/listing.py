"""Kernels in which each line of PTX is a line of source, and a comment names it."""

import executor
from ptx import HEADER


class Listing:
    def __init__(self, declarations, body, directives=""):
        self.start = f""".visible .entry k(.param .u64 x, .param .u64 y) {directives} {{
            .reg .b64 %x, %y, %at; .reg .b32 %t, %block, %v, %w; .reg .pred %p, %first;
            {declarations}
            ld.param.u64 %x, [x]; ld.param.u64 %y, [y];
            mov.u32 %t, %tid.x; mov.u32 %block, %ctaid.x; setp.eq.u32 %first, %t, 0;"""
        self.body = body

    def line(self, name):
        (number,) = [i for i, x in enumerate(self.body.splitlines(), 1) if x.endswith(f"// {name}")]
        return number

    def run(self, x, y, edits=(), arch="sm_90", **options):
        """`edits` are pairs of a text and its replacement. Returns y and the report."""
        body = self.body
        for old, new in dict(edits).items():
            assert old in body
            body = body.replace(old, new)
        lines = [f".loc 1 {number} 0\n{line}" for number, line in enumerate(body.splitlines(), 1)]
        text = "\n".join([HEADER, self.start, *lines, 'ret; }\n.file 1 "k.cu"'])
        x, y = executor.aligned(x), executor.aligned(y)
        memory = {"x": (x, executor.INPUT), "y": (y, executor.OUTPUT)}
        return y, executor.run(text, memory, arch=arch, **options)


def faults_of(report):
    assert "unsupported" not in report, report
    return [*report.get("races", []), *([report["fault"]] if "fault" in report else [])]


def assert_clean(report):
    assert not {"fault", "races", "harmless_races", "unsupported", "uninitialised"} & set(report)


def assert_found(report, lines, words):
    """Of two accesses that race, either may be the one that is named first."""
    found = [(fault["line"], fault["message"]) for fault in faults_of(report)]
    assert any(at in lines and words in message for at, message in found), found
