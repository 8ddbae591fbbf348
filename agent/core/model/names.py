"""Kubernetes' rules for names, label keys and label values."""

import re
import unicodedata
import zlib

from agent.core import keys
from agent.core.errors import FieldError, FieldPath, quote

MAX_LABEL_VALUE = 63
_LABEL_VALUE = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?")
_DNS_LABEL = re.compile(r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?")
_VALUE_RULE = "at most 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit"


def is_label_value(text: str) -> bool:
    return text == "" or (len(text) <= MAX_LABEL_VALUE and bool(_LABEL_VALUE.fullmatch(text)))


def is_object_name(text: str) -> bool:
    return len(text) <= 253 and all(_DNS_LABEL.fullmatch(part) for part in text.split("."))


def is_pool_name(text: str) -> bool:
    return is_object_name(text) and is_label_value(text) and text != keys.NO_POOL


def is_label_key(text: str) -> bool:
    domain, slash, name = text.rpartition("/")
    return name != "" and is_label_value(name) and (not slash or is_object_name(domain))


def is_reserved(key: str) -> bool:
    domain = "." + key.rpartition("/")[0]
    return domain.endswith((".kubernetes.io", ".k8s.io"))


def require_name(path: FieldPath, name: str) -> None:
    if not is_object_name(name):
        raise FieldError(
            path, f"is not a valid name: {quote(name)}; use lower-case letters, digits, '-' and '.'"
        )


def require_label(path: FieldPath, key: str, value: str) -> None:
    if not is_label_key(key):
        raise FieldError(
            path, f"has the invalid key {quote(key)}; use an optional domain and '/', then {_VALUE_RULE}"
        )
    if not is_label_value(value):
        raise FieldError(path, f"has the invalid value {quote(value)}; use {_VALUE_RULE}")


def require_assignable_label(path: FieldPath, key: str, value: str) -> None:
    """Check a label that a Pool or the config asks the agent to write."""
    require_label(path, key, value)
    if is_reserved(key):
        raise FieldError(path, "is in one of Kubernetes' own domains (kubernetes.io, k8s.io); use your own")
    if key == keys.POOL or key in keys.FACT_LABELS:
        raise FieldError(path, "is a label that the agent sets itself")
    if key == keys.YURT_POOL:
        raise FieldError(path, "restarts the node's containers; set it with a Pool's openYurtNodePool")


def to_label_value(text: str) -> str:
    """Turn any name into a label value. A valid one is unchanged; a cut one ends in a checksum."""
    if is_label_value(text):
        return text
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    value = re.sub(r"[^A-Za-z0-9_.]+", "-", plain).strip("-_.")
    lost_letters = sum(c.isalnum() for c in text) > sum(c.isalnum() for c in value)
    if value and len(value) <= MAX_LABEL_VALUE and not lost_letters:
        return value
    checksum = f"{zlib.crc32(text.encode(errors='replace')):08x}"
    return f"{value[: MAX_LABEL_VALUE - 9].rstrip('-_.')}-{checksum}".lstrip("-")
