"""A Parquet file, or a folder of its parts, to a table."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import dataset

from stanprog.visits.column import CODED_TEXT
from stanprog.visits.limits import check_bytes, check_shape

# As floats, which is what pandas makes of integers with a gap, long identifiers would merge.
_EXACT = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
# Each scan has a cost for every column of the file, and holds a copy of what it reads.
CELLS_PER_SCAN = 10_000_000


def read_parquet(parts: list[Path], root: Path) -> pd.DataFrame:
    """A subfolder of `root` such as patient=007 makes a column of text."""
    keys = {f.partition("=")[0] for p in parts for f in p.relative_to(root).parts[:-1] if "=" in f}
    folders = pa.schema([(key, pa.string()) for key in sorted(keys)])
    files, hive = list(map(str, parts)), dataset.partitioning(folders, flavor="hive")
    about = [part.metadata for part in dataset.dataset(files).get_fragments()]
    rows = sum(part.num_rows for part in about)
    check_shape(rows, max(part.num_columns for part in about))
    check_bytes(sum(p.row_group(i).total_byte_size for p in about for i in range(p.num_row_groups)))
    # One part may lack a column, or have it empty and so without a type.
    schemas = [part.schema.to_arrow_schema() for part in about]
    schema = pa.unify_schemas([*schemas, folders], promote_options="permissive")
    text = {field.name for field in schema if field.type in (pa.string(), pa.large_string())}
    schema = pa.schema(f.with_type(CODED_TEXT) if f.name in text else f for f in schema)
    coding = dataset.ParquetFileFormat(dictionary_columns=text)
    whole = dataset.dataset(files, schema, coding, partitioning=hive, partition_base_dir=str(root))
    columns: dict[str, pd.Series] = {}
    step = max(CELLS_PER_SCAN // max(rows, 1), 1)
    for start in range(0, len(schema), step):
        names = schema.names[start : start + step]
        # Each thread would reserve memory that counts against a job's cap.
        read = zip(names, whole.to_table(names, use_threads=False).columns, strict=True)
        columns |= {name: _column(chunks, name in text) for name, chunks in read}
    pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, copy=False)


def _column(chunks: pa.ChunkedArray, text: bool) -> pd.Series:
    if text:
        return pd.Series(pd.arrays.ArrowExtensionArray(chunks.combine_chunks()))
    return chunks.to_pandas(types_mapper=_EXACT.get, use_threads=False)
