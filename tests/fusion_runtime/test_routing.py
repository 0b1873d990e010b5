import pytest

from fusion_runtime.routing import get_fixed_prefix, list_triggered_pipelines, matches_pattern
from tests.support.simulation.simulator import build_pipeline


@pytest.mark.parametrize(
    "name", ["r[1].csv", "_a.csv", ".a.csv", "${secure(k)}.csv", "é a.csv", "a\nb.csv", "*.csv", "A.CSV", "a.csv.gz"]
)
def test_special_file_names_match(name):
    assert matches_pattern("in/*.csv", f"in/{name}")


@pytest.mark.parametrize(
    ("pattern", "matching_name", "non_matching_name"),
    [
        ("in/*.csv", "in/a.csv", "in/deeper/a.csv"),
        ("in/*.csv", "in/a.csv", "in/a.csv.bak"),
        ("in/*.csv", "in/a.csv", "IN/a.csv"),
        ("in/*.csv", "in/a.csv", "other/in/a.csv"),
        ("in/**/*.csv", "in/a.csv", "inside/a.csv"),
        ("in/**.csv", "in/2024/03/a.csv", "in/2024/a.txt"),
        ("in/", "in/any/thing", "inside/a.csv"),
        ("in/day?.csv", "in/day1.csv", "in/day/.csv"),
        ("in/r[1].csv", "in/r[1].csv", "in/r1.csv"),
    ],
)
def test_pattern_matches_only_expected_names(pattern, matching_name, non_matching_name):
    assert matches_pattern(pattern, matching_name)
    assert not matches_pattern(pattern, non_matching_name)
    assert matching_name.startswith(get_fixed_prefix(pattern))


@pytest.mark.parametrize(
    "name",
    [
        "in/",
        "in/folder_$folder$",
        "in/a.csv.part",
        "in/~$book.xlsx",
        "in/._a.csv",
        "in/_SUCCESS",
        "gcloud/tmp/parallel_composite_uploads/see_gcloud_storage_cp_help_for_details/1_a_0",
        "123/gsutil/tmp/parallel_composite_uploads/for_details_see/gsutil_help_cp/a_0",
    ],
)
def test_markers_and_partial_uploads_do_not_match(name):
    assert not matches_pattern("**", name)


def test_upload_triggers_all_matching_pipelines():
    first = build_pipeline("append")
    second = build_pipeline("copy", "replace", sources=first.sources)

    assert list_triggered_pipelines([first, build_pipeline("upsert"), second], "append/a.csv") == [first, second]
