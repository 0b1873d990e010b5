import pytest

from stack.cdap.cron import convert_cdap_to_cron, convert_cron_to_cdap


@pytest.mark.parametrize(
    ("weekday", "expected_weekday"),
    [("1-5", "MON-FRI"), ("0,7", "SUN,SUN"), ("0-7", "SUN-SAT"), ("*/2", "*/2"), ("1#2", "MON#2")],
)
def test_cron_to_cdap_uses_weekday_names(weekday, expected_weekday):
    assert convert_cron_to_cdap(f"0 6 * * {weekday}") == f"0 6 * * {expected_weekday}"


def test_cdap_to_cron_uses_weekday_names():
    assert convert_cdap_to_cron("0 6 ? * 2-6,1") == "0 6 * * MON-FRI,SUN"


def test_day_of_month_with_weekday_is_not_converted_to_cdap():
    assert convert_cron_to_cdap("0 6 1 * MON") is None


def test_nearest_weekday_is_not_converted_to_cron():
    assert convert_cdap_to_cron("0 6 15W * ?") is None


@pytest.mark.parametrize("cron", ["*/60 * * * *", "0 0/24 * * *", "0 6 * * 1-5/2", "0 6 1 JAN-JUN/2 *", "0 6 1,L * *"])
def test_schedule_that_quartz_misreads_is_not_converted(cron):
    assert convert_cron_to_cdap(cron) is None
