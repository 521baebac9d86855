"""Jobs beside plain k-means that have a function and a result of their own."""

from typing import Any


def restore_variant(fields: dict[str, Any]) -> Any:
    """The result that a model file with the field "variant" holds."""
    from .breaks import Breaks
    from .many import ManyModels

    classes: dict[str, Any] = {"breaks": Breaks, "many": ManyModels}
    if fields["variant"] not in classes:
        raise ValueError(f"variant should be {' or '.join(classes)}")
    return classes[fields["variant"]].from_fields(fields)
