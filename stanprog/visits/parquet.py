"""A Parquet file, or a folder of its parts, to a table."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import dataset

from stanprog.visits.column import CODED_TEXT
from stanprog.visits.limits import check_bytes, check_shape

# As floats, which is what pandas makes of integers with a gap, long identifiers would merge.
_EXACT = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


def read_parquet(parts: list[Path], root: Path) -> pd.DataFrame:
    """A subfolder of `root` such as patient=007 makes a column of text."""
    keys = {f.partition("=")[0] for p in parts for f in p.relative_to(root).parts[:-1] if "=" in f}
    folders = pa.schema([(key, pa.string()) for key in sorted(keys)])
    files, hive = list(map(str, parts)), dataset.partitioning(folders, flavor="hive")
    about = [part.metadata for part in dataset.dataset(files).get_fragments()]
    check_shape(sum(part.num_rows for part in about), max(part.num_columns for part in about))
    check_bytes(sum(p.row_group(i).total_byte_size for p in about for i in range(p.num_row_groups)))
    # One part may lack a column, or have it empty and so without a type.
    schemas = [part.schema.to_arrow_schema() for part in about]
    schema = pa.unify_schemas([*schemas, folders], promote_options="permissive")
    text = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]
    schema = pa.schema(f.with_type(CODED_TEXT) if f.name in text else f for f in schema)
    coding = dataset.ParquetFileFormat(dictionary_columns=text)
    whole = dataset.dataset(files, schema, coding, partitioning=hive, partition_base_dir=str(root))
    # Each thread would reserve memory that counts against a job's cap.
    read = ((name, whole.to_table([name], use_threads=False)[0]) for name in schema.names)
    table = pd.DataFrame({n: _column(chunks, n in text) for n, chunks in read}, copy=False)
    pa.default_memory_pool().release_unused()
    return table


def _column(chunks: pa.ChunkedArray, text: bool) -> pd.Series:
    if text:
        return pd.Series(pd.arrays.ArrowExtensionArray(chunks.combine_chunks()))
    return chunks.to_pandas(types_mapper=_EXACT.get, use_threads=False)
