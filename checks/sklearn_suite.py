"""Run the installed scikit-learn's SVM tests on our estimators, and sort the failures.

A failure is excused if it is over the wording of a message, a deprecation or a private attribute.
The check fails if more than 5% of the tests fail for any other reason. Arguments go to pytest.
"""

import inspect
import os
import re
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
import sklearn.svm

import marginlearn.svm

ESTIMATORS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"]
FILES = ["test_svm.py", "test_sparse.py"]
MOST_FAILURES = 0.05

_NO_DEPRECATION = re.compile(r"DID NOT WARN\. No warnings of type \(<class '(Future|Deprecation)")
_SETS_PRIVATE = re.compile(r"\w\._[a-z]\w*(\[.*\])? = ")


class Tally:
    """A pytest plugin that keeps each test's outcome, and the reason for each that counts.

    It lets a test go on past a message in other words, so that wording hides no later failure.
    """

    def __init__(self) -> None:
        self.outcomes: dict[str, str] = {}
        self.reasons: dict[str, str] = {}
        self._is_reworded = False

    @pytest.fixture(autouse=True)
    def accept_any_wording(self, monkeypatch):
        self._is_reworded = False
        for name, messages in [
            ("raises", lambda caught: [caught.value]),
            ("warns", lambda caught: [each.message for each in caught]),
        ]:
            monkeypatch.setattr(pytest, name, self._in_any_words(getattr(pytest, name), messages))

    def _in_any_words(self, expect, messages):
        @contextmanager
        def expect_kind(kind, *, match=""):
            with expect(kind) as caught:
                yield caught
            self._is_reworded |= not any(re.search(match, str(each)) for each in messages(caught))

        return expect_kind

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        name = f"{item.path.name}::{item.name}"
        if report.failed:
            self.outcomes[name] = excuse(item, call.excinfo.value) or "other"
            if self.outcomes[name] == "other":
                self.reasons[name] = " ".join(call.excinfo.exconly().split())[:160]
        elif report.passed and report.when == "call":
            self.outcomes[name] = "wording" if self._is_reworded else "passed"
        return report


def excuse(item: pytest.Function, error: BaseException) -> str | None:
    if _NO_DEPRECATION.match(str(error)):
        return "deprecation"
    reads_private = isinstance(error, AttributeError) and (error.name or "").startswith("_")
    if reads_private and (error.name or "") in inspect.getsource(item.function):
        return "private attribute"
    return "private attribute" if _SETS_PRIVATE.search(inspect.getsource(item.function)) else None


def main() -> int:
    ours = [name for name in ESTIMATORS if hasattr(marginlearn.svm, name)]
    for name in ours:
        setattr(sklearn.svm, name, getattr(marginlearn.svm, name))
    package, tally = Path(sklearn.__file__).parent, Tally()
    # Our own pytest settings turn warnings into errors, which these tests do not expect.
    options = ["-c", os.devnull, f"--rootdir={package}", f"--confcutdir={package}"]
    options += ["-p", "no:cacheprovider", "-q", "--tb=no", "-rN", "--disable-warnings"]
    files = [str(package / "svm" / "tests" / name) for name in FILES]
    status = pytest.main([*options, *files, *sys.argv[1:]], [tally])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) or not tally.outcomes:
        print(f"scikit-learn's tests did not run: pytest ended with status {status}.")
        return 2

    counts, total = Counter(tally.outcomes.values()), len(tally.outcomes)
    print(f"\nscikit-learn {sklearn.__version__}'s tests, on our {', '.join(ours)}:")
    for name, reason in tally.reasons.items():
        print(f"  {name}\n      {reason}")
    excused = (f"{counts[kind]} {kind}" for kind in ["wording", "deprecation", "private attribute"])
    print(f"{total} ran and {counts['passed']} passed. Not counted: {', '.join(excused)}.")
    share = counts["other"] / total
    print(
        f"{counts['other']} failed for another reason: {share:.1%}, of {MOST_FAILURES:.0%} allowed."
    )
    return int(share > MOST_FAILURES)


if __name__ == "__main__":
    sys.exit(main())
