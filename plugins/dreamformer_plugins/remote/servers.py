"""A policy that a server holds."""

import re
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter, ValidationError
from websockets.exceptions import InvalidURI
from websockets.uri import parse_uri

from dreamformer.interfaces.benchmark import Benchmark
from dreamformer.interfaces.connector import Connector, Description
from dreamformer.interfaces.dialect import Dialect, Payload
from dreamformer.interfaces.policy import Action, Observation, Policy
from dreamformer.runtime.spelling import suggest
from dreamformer.serving.access import read_key
from dreamformer.serving.wire import PROTOCOL_VERSION
from dreamformer_plugins.remote.chunks import StatefulPolicy, Turn
from dreamformer_plugins.remote.config import WebSocketConfig
from dreamformer_plugins.remote.connection import Address, Connection
from dreamformer_schemas.base import UserError
from dreamformer_schemas.run import StageName
from dreamformer_schemas.serving import SERVER, PolicyCard, Provenance

HARMLESS = {"name", "timeout", "key_file"}  # the settings that change no action


class WebSocketConnector(Connector):
    def __init__(self, config: WebSocketConfig, url: str) -> None:
        try:
            parse_uri(url)
        except (InvalidURI, ValueError):
            raise UserError("The --policy is not a URL. Write it as ws://HOST:PORT.") from None
        key = read_key(config.key_file) if config.key_file else None
        self.config, self.address = config, Address(url, key, config.timeout)
        self.settings = config.model_dump(mode="json", exclude=HARMLESS, exclude_defaults=True)
        self._met: tuple[str, str] | None = None

    def describe(self) -> Description:
        connection, info = self._connect()
        connection.close()
        if not self._is_ours(info):
            name = re.sub(r"[^\w.-]", "-", str(info.get("model_server", self.config.protocol)))
            return Description(name[:60], self.settings)
        if self.settings:
            raise UserError(
                f"{self.address} is DreamFormer's, and says what it needs. Leave out "
                f"policy.{next(iter(self.settings))}."
            )
        card = self._read(PolicyCard, info)
        return Description(
            f"served-{card.weights[:8]}",
            training_step=card.training_step,
            provenance=self._read(Provenance, info.get("provenance")),
            references=self._read(dict[StageName, bytes], info.get("references")),
        )

    def policy(self, benchmark: Benchmark) -> Policy[Any]:
        connection, info = self._connect()
        policy: StatefulPolicy
        if self._is_ours(info):
            policy = ServedRun(connection, self._read(PolicyCard, info), benchmark)
        elif self.config.protocol == "openpi":
            policy = OpenpiPolicy(connection, self.config, benchmark)
        else:
            params = self._read(dict[str, Any], info.get("observation_params") or {})
            policy = VlaEvalPolicy(connection, self.config, benchmark, params)
        policy.stated = info.get("fingerprint")
        return policy

    def _connect(self) -> tuple[Connection, Payload]:
        connection = Connection(self.address)
        if self.config.protocol == "openpi":
            info = connection.receive()
        else:
            hello = {"harness_version": version("dreamformer"), "evaluator": SERVER}
            info = connection.ask("hello", hello | {"protocol_version": PROTOCOL_VERSION})
        met = str(info.get("model_server")), str(info.get("fingerprint"))
        if met != (self._met or met):  # it was restarted, or the address leads to several
            raise UserError(f"{self.address} now holds another policy than it did at first.")
        self._met = met
        return connection, info

    def _is_ours(self, info: Payload) -> bool:
        return self.config.protocol == "vla-eval" and info.get("model_server") == SERVER

    def _read(self, kind: Any, given: object) -> Any:
        try:
            return TypeAdapter(kind).validate_python(given)
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise UserError(
                f"{self.address} describes itself in an unknown way, at {where!r}. If it is "
                "DreamFormer's, use the same version on both sides."
            ) from None


class ServedRun(StatefulPolicy):
    """DreamFormer's server takes the seed, and observations in the simulator's own units."""

    def __init__(self, connection: Connection, card: PolicyCard, benchmark: Benchmark) -> None:
        super().__init__(benchmark.spec.action_size)
        self.connection = connection
        self.fields, self.keeps_history = tuple(card.fields), card.keeps_history

    def ask(self, observation: Observation, turn: Turn) -> object:
        payload = observation | _marks(turn) | {"task_description": turn.text}
        return self.connection.ask("observation", payload).get("actions")


class VlaEvalPolicy(StatefulPolicy):
    def __init__(
        self, connection: Connection, config: WebSocketConfig, benchmark: Benchmark, params: Payload
    ) -> None:
        super().__init__(benchmark.spec.action_size, config.execute)
        if config.rename:
            raise UserError("policy.rename is for openpi's servers. Leave it out.")
        self.connection, self.in_episode = connection, False
        self.dialect = benchmark.dialect if config.convert else Dialect()
        wanted = self.dialect.wanted(benchmark.sensors, params)
        self.fields = wanted if config.fields is None else config.fields

    def ask(self, observation: Observation, turn: Turn) -> object:
        payload = self.dialect.to_server(observation) | {"task_description": turn.text}
        if turn.begins_instruction:  # a server is sure to forget only when an episode starts
            if self.in_episode:
                self.connection.tell("episode_end", {})
            self.connection.tell("episode_start", {"task": {"name": turn.text}})
            self.in_episode = True
            payload |= {} if turn.begins_episode else {"episode_restart": True}
        answer = self.connection.ask("observation", payload)
        return answer.get("actions", answer.get("action"))

    def converted(self, action: Action) -> Action:
        return self.dialect.from_server(action)


class OpenpiPolicy(StatefulPolicy):
    def __init__(
        self, connection: Connection, config: WebSocketConfig, benchmark: Benchmark
    ) -> None:
        super().__init__(benchmark.spec.action_size, config.execute)
        self.connection, self.names = connection, config.rename
        self.fields = benchmark.sensors if config.fields is None else config.fields
        for name in sorted(self.names.keys() - self.fields):
            raise UserError(f"policy.rename names no field {name}. {suggest(name, self.fields)}")

    def ask(self, observation: Observation, turn: Turn) -> object:
        payload = {self.names.get(name, name): value for name, value in observation.items()}
        return self.connection.infer(payload | _marks(turn) | {"prompt": turn.text}).get("actions")


def _marks(turn: Turn) -> Payload:
    """Of a new episode or instruction. openpi's own servers keep no state, and ignore them."""
    if turn.begins_episode:
        return {"reset": True, "seed": turn.seed}
    return {"episode_restart": True} if turn.begins_instruction else {}
