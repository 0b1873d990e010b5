"""Declared alert policies and notification channels."""


def test_policies_notify_addresses_with_rate_limit(full_stack):
    _, stack = full_stack
    assert stack.get_resource("monitoring/notificationChannel")["labels"] == {"email_address": "data@acme.example"}
    for policy in stack.get_resources("monitoring/alertPolicy"):
        assert len(policy["notificationChannels"]) == len(policy["conditions"]) == 1
        assert policy["alertStrategy"]["notificationRateLimit"]


def test_each_failure_event_has_one_policy(invoices_stack):
    filters = [
        policy["conditions"][0]["conditionMatchedLog"]["filter"]
        for policy in invoices_stack.get_resources("monitoring/alertPolicy")
    ]
    for event in ("file_refused", "run_failed", "upload_overdue"):
        assert len([text for text in filters if f'"{event}"' in text.partition(" NOT ")[0]]) == 1


def test_instance_limit_error_is_not_dispatch_failure(invoices_stack):
    policy = invoices_stack.get_resource("monitoring/alertPolicy", displayName="fusion-dev: Dispatch is failing")
    function_filter = policy["conditions"][0]["conditionMatchedLog"]["filter"].partition("cloud_scheduler_job")[0]
    assert 'AND NOT textPayload:"no available instance"' in function_filter


def test_pipeline_log_alert_covers_cdap_started_runs(full_stack, invoices_stack):
    assert "PipelineV2" in repr(full_stack[1].get_resources("monitoring/alertPolicy"))
    assert "PipelineV2" not in repr(
        [policy.inputs for policy in invoices_stack.get_resources("monitoring/alertPolicy")]
    )
