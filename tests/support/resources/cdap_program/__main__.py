import json
from pathlib import Path

import pulumi

from stack.resources.cdap.connection import Connection
from stack.resources.cdap.namespace import Namespace
from stack.resources.cdap.pipeline import Pipeline
from stack.resources.cdap.plugin_jar import PluginJar
from stack.resources.cdap.profile import Profile
from stack.resources.cdap.secure_key import SecureKey

declarations = json.loads(Path(f"{pulumi.get_stack()}.json").read_text())
namespace = Namespace("namespace", owner=f"lifecycle/{pulumi.get_stack()}", **declarations["namespace"])
profile = Profile("profile", namespace=namespace, name="local", provisioner="native", properties={}, default=True)
jars = [
    PluginJar(name, namespace=namespace, **jar | {"jar": Path(jar["jar"])})
    for name, jar in declarations["jars"].items()
]
dependencies = [
    profile,
    *(SecureKey(name, namespace=namespace, name=name, value=value) for name, value in declarations["keys"].items()),
    *(
        Connection(name, namespace=namespace, name=name, **inputs)
        for name, inputs in declarations["connections"].items()
    ),
]
for resource_name, inputs in declarations["pipelines"].items():
    Pipeline(
        resource_name,
        namespace=namespace,
        preferences={"colour": "red"},
        jars=jars,
        opts=pulumi.ResourceOptions(depends_on=dependencies),
        **inputs,
    )
