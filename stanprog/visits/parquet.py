"""A Parquet file, or a folder of its parts, to a table."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import dataset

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
    whole = dataset.dataset(files, schema, partitioning=hive, partition_base_dir=str(root))
    # Each thread, and Arrow's own allocator, would reserve memory that counts against a job's cap.
    table = whole.to_table(use_threads=False, memory_pool=pa.system_memory_pool())
    return table.to_pandas(
        types_mapper=_EXACT.get,
        use_threads=False,
        self_destruct=True,
        memory_pool=pa.system_memory_pool(),
    )
