"""The one place where Kubernetes' JSON and YAML become slim objects, and the way back."""

from .documents import Document, parse_documents, read_documents
from .files import read_text
from .kinds import API_KINDS, WATCHED_KINDS, ApiKind, kind_of
from .lenient import Unreadable, as_bool, as_int, as_text, find
from .slimming import decode, misspelt, slim, to_manifest

__all__ = [
    "API_KINDS",
    "WATCHED_KINDS",
    "ApiKind",
    "Document",
    "Unreadable",
    "as_bool",
    "as_int",
    "as_text",
    "decode",
    "find",
    "kind_of",
    "misspelt",
    "parse_documents",
    "read_documents",
    "read_text",
    "slim",
    "to_manifest",
]
