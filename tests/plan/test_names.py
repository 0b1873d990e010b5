import re
from typing import get_args

from hypothesis import example, given, settings
from hypothesis import strategies as st

from stack.plan.names import AccountKind, BucketKind, ResourceNames
from stack.plan.settings import Config

PROJECT_IDS = st.from_regex(r"(example\.com:)?[a-z][a-z0-9-]{4,28}[a-z0-9]", fullmatch=True)
STACK_NAMES = st.from_regex(r"[A-Za-z0-9_.-]{1,100}", fullmatch=True)


def build_names(project="acme-data", stack="dev", **settings):
    return ResourceNames(Config(project=project, stack=stack, pipelines=[], **settings))


def test_data_store_names_are_stable():
    default_names, sanitized_names = (
        build_names(),
        build_names("google.com:a-long-project-id-of-thirty-ch", "Jane_Doe.1"),
    )
    assert [
        default_names.get_bucket_name("uploads"),
        default_names.control_dataset,
        default_names.staging_dataset,
        default_names.instance,
    ] == [
        "acme-data-fusion-dev-uploads",
        "fusion_dev",
        "fusion_dev_staging",
        "fusion-dev",
    ]
    assert [sanitized_names.get_bucket_name("uploads"), sanitized_names.control_dataset] == [
        "gxgle-com-a-long-project-id-of-thirty-ch-fusion-f5d94d-uploads",
        "fusion_jane_doe_1_806412",
    ]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(PROJECT_IDS, STACK_NAMES)
@example("google-g00gle-gooogle", "goog")
@example("goo-goog-gle", "-")
@example("gogoogoog-x", "ggoogoogle")
def test_names_are_valid_for_any_project_and_stack(project, stack):
    resource_names = build_names(project, stack, instance={"existing": "shared"})
    for kind in get_args(BucketKind):
        assert re.fullmatch(
            r"(?!goog)(?!.*g[o0]{2}gle)[a-z0-9][a-z0-9-]{1,61}[a-z0-9]", resource_names.get_bucket_name(kind)
        )
    for account in get_args(AccountKind):
        assert re.fullmatch(r"[a-z][a-z0-9-]{4,28}[a-z0-9]", resource_names.get_account_id(account))
    assert re.fullmatch(r"[a-z][a-z0-9-]{0,28}[a-z0-9]", build_names(project, stack).instance)
    assert re.fullmatch(r"[a-z][a-z0-9-]{0,47}[a-z0-9]", resource_names.get_resource_name("dataprep-token"))
    assert re.fullmatch(
        r"[a-z0-9_]+", resource_names.namespace + resource_names.control_dataset + resource_names.staging_dataset
    )
    assert all(re.fullmatch(r"[a-z0-9_-]{1,63}", value) for value in resource_names.build_labels("A" * 100).values())


def test_similar_stack_names_do_not_collide():
    similar_names = [
        build_names(stack=stack) for stack in ("a-b", "a_b", "a.b", "A-b", "a--b", "x" * 99 + "1", "x" * 99 + "2")
    ]
    for get_name in (
        lambda resource_names: resource_names.get_bucket_name("state"),
        lambda resource_names: resource_names.control_dataset,
        lambda resource_names: resource_names.get_account_id("build"),
    ):
        assert len(set(map(get_name, similar_names))) == len(similar_names)


def test_domain_scoped_account_email_has_domain_last():
    assert (
        build_names("example.com:acme-data")
        .get_account_email("build")
        .endswith("@acme-data.example.com.iam.gserviceaccount.com")
    )


def test_existing_instance_uses_namespace_per_stack():
    assert build_names().namespace == "default"
    assert build_names(stack="prod", instance={"existing": "shared"}).namespace == "fusion_prod"
