"""Record values that compress as real ones do."""

import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

PATHS = ["/api/v2/orders", "/api/v2/cart", "/api/v2/users", "/search", "/healthz", "/login"]
AGENTS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/131.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148",
    "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0",
    "okhttp/4.12.0",
]


def json_logs(count: int) -> Iterator[bytes]:
    """Request logs of about 430 bytes, each with a random trace id, span id, user and address."""
    dice, time = random.Random(1), datetime(2026, 3, 1, tzinfo=UTC)
    for _ in range(count):
        time += timedelta(microseconds=dice.randrange(4000))
        status = dice.choices([200, 201, 404, 500], [88, 6, 5, 1])[0]
        line = {
            "timestamp": time.isoformat(),
            "level": "ERROR" if status == 500 else "INFO",
            "service": dice.choice(["checkout", "catalog", "accounts"]),
            "host": f"web-{dice.randrange(24):02}.eu-west-1.internal",
            "trace_id": dice.randbytes(16).hex(),
            "span_id": dice.randbytes(8).hex(),
            "method": dice.choices(["GET", "POST"], [4, 1])[0],
            "path": f"{dice.choice(PATHS)}/{dice.randrange(100_000)}",
            "status": status,
            "duration_ms": round(dice.lognormvariate(3, 1), 1),
            "user_id": dice.randrange(1_000_000),
            "client_ip": f"10.{dice.randrange(256)}.{dice.randrange(256)}.{dice.randrange(256)}",
            "user_agent": dice.choice(AGENTS),
            "message": "request failed" if status == 500 else "request completed",
        }
        yield json.dumps(line, separators=(",", ":")).encode()
