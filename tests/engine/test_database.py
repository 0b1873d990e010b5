import pyarrow as pa

from stack.engine.database import MAX_ROW_GROUP_BYTES, ROW_GROUP_ROW_COUNT, rebatch_as_row_groups


def test_rebatch_fills_row_groups_in_order():
    numbers = pa.record_batch({"n": pa.arange(0, 2 * ROW_GROUP_ROW_COUNT + 5)})
    row_groups = list(rebatch_as_row_groups([numbers[:7], numbers[7:7], numbers[7:-1], numbers[-1:]]))
    assert [len(batch) for batch in row_groups] == [ROW_GROUP_ROW_COUNT, ROW_GROUP_ROW_COUNT, 5]
    assert pa.concat_batches(row_groups) == numbers


def test_rebatch_limits_row_group_bytes():
    large_batch = pa.record_batch({"text": ["x" * (MAX_ROW_GROUP_BYTES // 2)]})
    assert [len(batch) for batch in rebatch_as_row_groups([large_batch] * 3)] == [2, 1]
