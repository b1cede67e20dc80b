"""The tables that Kafka's tools print."""


def rows(output, *columns):
    """Those columns of each row. Only the last cells of a row may be empty or have spaces."""
    lines = [line.split() for line in output.splitlines() if line.strip()]
    headers = [line for line in lines if set(columns) <= set(line)]
    assert headers, f"no table has {columns}:\n{output}"
    header = headers[0]
    body = lines[lines.index(header) + 1 :]
    return sorted(tuple(line[header.index(name)] for name in columns) for line in body)
