"""Writes Parquet files into the folder that is its argument, from the columns that Warpglass sends to its input.

Each line of JSON starts a file or a batch of rows. A batch's line is followed by its buffers in Arrow's layout.
"""

import sys

# No module of the current folder may stand in for a library.
sys.path[:] = [folder for folder in sys.path if folder]
NO_PYARROW = 4


def main() -> None:
    import json
    import os

    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError as error:
        print(error, file=sys.stderr)
        sys.exit(NO_PYARROW)

    types = {"integer": pa.int64(), "real": pa.float64(), "text": pa.string(), "bytes": pa.binary()}
    os.chdir(sys.argv[1])
    source = sys.stdin.buffer
    writer = None
    while line := source.readline():
        message = json.loads(line)
        if "path" in message:
            if writer:
                writer.close()
            path = "./" + message["path"]
            os.makedirs(os.path.dirname(path), exist_ok=True)
            schema = pa.schema([(name, types[kind]) for name, kind in message["columns"]])
            texts = [name for name, kind in message["columns"] if kind == "text"]
            writer = pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=texts)
        elif writer:
            columns = [
                pa.Array.from_buffers(field.type, message["rows"], [pa.py_buffer(source.read(size)) for size in sizes])
                for field, sizes in zip(schema, message["sizes"])  # noqa: B905
            ]
            writer.write_table(pa.Table.from_arrays(columns, schema=schema))
    if writer:
        writer.close()


main()
