"""Bounds on what a file may hold, far above real use. They keep a refusal quick and small."""

MIB = 2**20

FILE_BYTES = 2048 * MIB
OBJECT_BYTES = 16 * MIB
"""Of one object, aliases expanded. The API server stores none above 1.5 MiB."""
ALIAS_BYTES = 512 * MIB
"""What all the aliases of a file may stand for."""
UNCHECKED_ALIAS_BYTES = MIB
"""Past this, all the aliases of the file are counted before any more of its objects are used."""
VALUE_BYTES = 16
"""What a YAML value counts for beside its text, so that many small ones are bounded too."""
DEPTH = 100

FILE_TOO_LARGE = f"larger than the limit of {FILE_BYTES // MIB // 1024} GiB; split it into several files"
OBJECT_TOO_LARGE = f"this object is larger than the limit of {OBJECT_BYTES // MIB} MiB, with any aliases expanded"
TOO_MANY_ALIASES = f"the aliases of this file expand to more than the limit of {ALIAS_BYTES // MIB} MiB"
TOO_DEEP = f"nested deeper than the limit of {DEPTH} levels"
