name: lifecycle
description: Declares what each stack's JSON file lists, for the tests that use the real CLI.
runtime:
  name: python
  options:
    virtualenv: .venv
