import weakref
from functools import partial
from typing import Any

import pybullet


class Client:
    """PyBullet's functions, bound to a private connection that closes once."""

    def __init__(self) -> None:
        self._id = pybullet.connect(pybullet.DIRECT)
        self._disconnect = weakref.finalize(self, pybullet.disconnect, self._id)

    def __getattr__(self, name: str) -> Any:
        function = partial(getattr(pybullet, name), physicsClientId=self._id)
        setattr(self, name, function)
        return function

    def close(self) -> None:
        self._disconnect()
