"""Apache Kafka in KRaft mode, run from the jars on Maven Central: one node, or a cluster."""

import base64
import subprocess
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from deploy.stack.server import HOST, Server, StackError, free_port, listening, program

VERSION = "4.1.1"

SINGLE_NODE = {
    "node.id": "1",
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "group.initial.rebalance.delay.ms": "0",
    "controller.quorum.append.linger.ms": "1",  # Each new topic waits it out.
    "group.min.session.timeout.ms": "1000",
    # A misspelt topic should fail here as it does on a production cluster.
    "auto.create.topics.enable": "false",
    # So that compaction, and with it erasure, can be watched.
    "log.cleaner.backoff.ms": "1000",
    "log.cleaner.dedupe.buffer.size": str(32 * 2**20),
    # A killed node may register again only after its old session has run out.
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "4000",
}

_JARS = Path(__file__).resolve().parents[2] / "build" / f"kafka-{VERSION}"
# The quick compiler alone and the serial collector halve the CPU that a small broker needs.
_JVM = ["-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
_STARTED = "Kafka Server started"


def java(main_class: str, *arguments: str) -> list[str]:
    """The command for one of Kafka's programs, such as org.apache.kafka.tools.ConsoleProducer."""
    return [
        program("java"),
        *_JVM,
        "-Djava.net.preferIPv4Stack=true",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
        *("-cp", str(jars() / "*")),
        main_class,
        *arguments,
    ]


def jars() -> Path:
    """The folder of Kafka's jars, fetched on first use."""
    if not _JARS.is_dir():
        _JARS.parent.mkdir(exist_ok=True)
        # Renamed when whole, so that an interrupted download is never taken for a finished one.
        with tempfile.TemporaryDirectory(dir=_JARS.parent) as scratch:
            fetched = Path(scratch) / "jars"
            _run(
                f"Maven could not fetch Kafka {VERSION}",
                [
                    *(program("mvn"), "--batch-mode", "--quiet"),
                    *("--file", str(Path(__file__).with_name("pom.xml"))),
                    "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
                    f"-Dkafka.version={VERSION}",
                    f"-DoutputDirectory={fetched}",
                ],
            )
            if not _JARS.is_dir():
                fetched.rename(_JARS)
    return _JARS


class Kafka(Server):
    """One node, which is broker and controller.

    `properties` add to its own or replace them, and `listeners` are further ones, by protocol.
    `format_options` go to Kafka's storage tool, which is where the first SCRAM user is made.
    """

    def __init__(
        self,
        directory: Path,
        port: int | None = None,
        *,
        properties: Mapping[str, str] | None = None,
        listeners: Mapping[str, int] | None = None,
        format_options: tuple[str, ...] = (),
        controller_port: int | None = None,
        cluster_id: str | None = None,
    ) -> None:
        super().__init__(directory, port)
        ports = {"PLAINTEXT": self.port, **(listeners or {})}
        served = ",".join(f"{protocol}://{HOST}:{port}" for protocol, port in ports.items())
        controller = f"{HOST}:{controller_port or free_port()}"
        self._format_options = (f"--cluster-id={cluster_id or _new_id()}", *format_options)
        self._properties = {
            **SINGLE_NODE,
            "listeners": f"{served},CONTROLLER://{controller}",
            "advertised.listeners": served,
            "listener.security.protocol.map": ",".join(
                [*(f"{protocol}:{protocol}" for protocol in ports), "CONTROLLER:PLAINTEXT"]
            ),
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": "data",
            **(properties or {}),
        }

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def prepare(self) -> list[str]:
        config = self.directory / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in self._properties.items()))
        if not (self.directory / "data" / "meta.properties").exists():
            options = (f"--config={config}", *self._format_options)
            _run(
                "Kafka, which needs Java 17 or later, could not format its directory",
                java("kafka.tools.StorageTool", "format", *options),
                self.directory,
            )
        return java("kafka.Kafka", str(config))

    def ready(self) -> bool:
        return _STARTED in self.log.read_text(errors="replace") and listening(self.port)


@contextmanager
def three_brokers(directory: Path) -> Iterator[list[Kafka]]:
    """A running cluster that can lose any one of its nodes."""
    ports, cluster_id = {number: free_port() for number in (1, 2, 3)}, _new_id()
    shared = {
        "controller.quorum.voters": ",".join(f"{at}@{HOST}:{port}" for at, port in ports.items()),
        "default.replication.factor": "3",
        "offsets.topic.replication.factor": "3",
    }
    nodes = [
        Kafka(
            directory / str(number),
            properties=shared | {"node.id": str(number)},
            controller_port=port,
            cluster_id=cluster_id,
        )
        for number, port in ports.items()
    ]
    jars()
    try:
        with ThreadPoolExecutor() as threads:  # No node finishes starting without a majority.
            list(threads.map(Kafka.start, nodes))
        yield nodes
    finally:
        for node in nodes:
            if hasattr(node, "process"):
                node.kill()


def _new_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def _run(failure: str, command: list[str], directory: Path | None = None) -> None:
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if done.returncode:
        raise StackError(f"{failure}:\n{(done.stdout + done.stderr)[-2000:]}")
