"""Containers that only describe a net. A change of one could have no effect, so it raises."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, NoReturn, TypeVar

Item = TypeVar("Item")


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise TypeError(
        "a net's layers, blobs and loss weights cannot be replaced; "
        "write into a blob instead, as in `blob.data[...] = values`"
    )


class FixedList(list[Item]):
    __setitem__ = __delitem__ = __iadd__ = _refuse
    append = extend = insert = pop = remove = clear = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class FixedDict(OrderedDict[str, Item]):
    """Entries can be dropped, as scripts do before they loop over the rest."""

    def __init__(self, items: Iterable[tuple[str, Item]] = ()) -> None:
        for name, item in items:
            OrderedDict.__setitem__(self, name, item)

    def __setitem__(self, name: str, item: Item) -> None:
        if item is not self.get(name):
            _refuse()

    def copy(self) -> Any:
        return OrderedDict(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (list(self.items()),)
