"""Compare the results of random recipes on the real Wrangler and on the local engine.

For other seeds than the test's:  python -m tests.support.wrangler.random_recipes.comparison FIRST_SEED COUNT
"""

import re
import sys
from collections import Counter
from dataclasses import dataclass, field, replace

from stack.errors import UnsupportedLocallyError
from tests.support.real.wrangler import WranglerOracle
from tests.support.wrangler.golden import diff_results, run_locally, run_on_wrangler
from tests.support.wrangler.random_recipes.recipes import generate_recipe_case


@dataclass
class ComparisonReport:
    recipe_count: int = 0
    row_counts: Counter = field(default_factory=Counter)  # by status, of the recipes that were compared
    unsupported_reasons: Counter = field(default_factory=Counter)
    differences: list = field(default_factory=list)

    def __str__(self):
        unsupported_count = self.unsupported_reasons.total()
        lines = [
            f"{self.recipe_count} recipes: {len(self.differences)} differ, "
            f"{unsupported_count} unsupported; rows {dict(self.row_counts)}"
        ]
        return "\n".join(
            [*lines, *(f"{count:5} {reason}" for reason, count in self.unsupported_reasons.most_common(25))]
        )


def compare_recipes(oracle, seeds, print_line=print):
    report = ComparisonReport()
    for seed in seeds:
        case = generate_recipe_case(seed)
        report.recipe_count += 1
        try:
            expected, mismatches = _compare_case(oracle, case)
        except UnsupportedLocallyError as error:
            report.unsupported_reasons[
                re.sub(r"cannot run locally: (line \d+: )?", "", str(error).partition("\n")[0])
            ] += 1
            continue
        report.row_counts.update(
            ["not deployed"] if expected == "refused" else (r if isinstance(r, str) else "good" for r in expected)
        )
        if mismatches:
            case = _shrink_case(oracle, case)
            lines = [f"seed {seed}: {case.columns} -> {case.output}", case.recipe, _compare_case(oracle, case)[1][0]]
            report.differences.append("\n".join(lines))
            print_line(report.differences[-1], end="\n\n", flush=True)
    return report


def _compare_case(oracle, case):
    try:
        actual = run_locally(case)
    except UnsupportedLocallyError:
        raise
    except Exception as error:
        actual = f"{type(error).__name__}: {error}"
    expected = run_on_wrangler(oracle, case)
    return expected, diff_results(case, expected, actual)


def _shrink_case(oracle, case):
    """Remove rows and lines from `case` while its results still differ."""

    def has_mismatch(candidate):
        try:
            return bool(_compare_case(oracle, candidate)[1])
        except UnsupportedLocallyError:
            return False

    case = next(filter(has_mismatch, (replace(case, rows=[row]) for row in case.rows)), case)
    case = next(filter(has_mismatch, [replace(case, output=None)]), case)
    for index in reversed(range(len(case.recipe.split("\n")))):
        lines = case.recipe.split("\n")
        case = next(filter(has_mismatch, [replace(case, recipe="\n".join(lines[:index] + lines[index + 1 :]))]), case)
    return case


if __name__ == "__main__":
    first_seed, count = map(int, sys.argv[1:])
    with WranglerOracle() as wrangler_oracle:
        print(compare_recipes(wrangler_oracle, range(first_seed, first_seed + count)))
