"""Tidies what Griffe reads from the source, so that the API reference shows only what a caller sees."""

from typing import Any

import griffe


class CallersView(griffe.Extension):
    def __init__(self) -> None:
        self.stub_docstrings: dict[str, griffe.Docstring] = {}

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        if func.docstring and str(func.filepath).endswith(".pyi"):
            self.stub_docstrings[func.path] = func.docstring

    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        # Where a compiled method and its stub both have a docstring, the stub's is the fuller one.
        func.docstring = self.stub_docstrings.get(func.path, func.docstring)
        func.labels.discard("method descriptor")
        func.parameters = griffe.Parameters(*(each for each in func.parameters if each.name[0] != "_"))

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        # Only the engine makes instances of the compiled classes.
        if cls.module.name == "_core":
            cls.members.pop("__init__", None)
        for name, member in list(cls.members.items()):
            if not isinstance(member, griffe.Attribute):
                continue
            member.labels -= {"class-attribute", "instance-attribute"}
            if isinstance(call := member.value, griffe.ExprCall):
                # A runner's docstring says that it has the Scheduler's methods, so they are not repeated.
                if str(call.function) == "_Call":
                    del cls.members[name]
                # A queue's field is declared with the help text of its command-line option.
                elif str(call.function) == "_field" and len(call.arguments) > 1:
                    fields = griffe.dynamic_import(f"{cls.path}.__attrs_attrs__")
                    member.docstring = griffe.Docstring(getattr(fields, name).metadata["help"], parent=member)
            # The value of an enum's member matters. Any other is the plumbing that declares a field.
            if not name.isupper():
                member.value = None
