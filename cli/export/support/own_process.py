"""For a test whose kernel may crash or hang."""

import faulthandler
import functools
import os
import signal
import sys
import traceback
from collections.abc import Callable


# == in_own_process
def in_own_process(test: Callable[[], None]) -> Callable[[], None]:
    """A crash or a hang then fails this test alone, and the kernel remembers no earlier call."""
    passed = 77  # not 0, which a kernel that calls exit might give

    @functools.wraps(test)
    def run_test() -> None:
        child = os.fork()
        if child == 0:
            faulthandler.disable()
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            try:
                test()
                os._exit(passed)
            except BaseException:
                traceback.print_exc()
                sys.stderr.flush()
            finally:
                os._exit(1)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code != -signal.SIGALRM, "the kernel did not return in time"
        assert code >= 0, f"the kernel died of {signal.Signals(-code).name}"
        assert code == passed, "see the captured stderr"

    return run_test
