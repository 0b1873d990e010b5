"""The Pulumi entry point, which deploys the pipelines that the stack's config lists."""

from stack.resources.program import main

main()
