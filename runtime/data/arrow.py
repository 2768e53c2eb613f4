"""Import the optional pyarrow for this package, with a clear error if it is missing."""

from tickfence.errors import ConfigError

try:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv as pa_csv
    import pyarrow.parquet as pq
except ImportError as error:
    raise ConfigError(
        f"Tables and files of entities need pyarrow, which does not import ({error}). "
        "Install it with `pip install pyarrow`, or install Tickfence with its extra `data`."
    ) from None

__all__ = ["owned", "pa", "pa_csv", "pc", "pq"]


def owned(data: bytes | memoryview) -> pa.Buffer:
    """A copy for Arrow's readers. Their threads outlive a call, and abort if they free Python's bytes as it exits."""
    buffer = pa.allocate_buffer(len(data))
    pa.FixedSizeBufferWriter(buffer).write(data)
    return buffer
