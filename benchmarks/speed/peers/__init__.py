"""The programs that learnstream is compared with. Each runs as a process of its own."""

from pathlib import Path

PEERS = Path(__file__).parent
