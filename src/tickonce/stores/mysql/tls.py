"""What a URL's and an option file's options ask of TLS, in the spellings of drivers and hosts."""

import ssl
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Final

from msgspec import DecodeError, json


class Unusable(Exception):
    """Says what is wrong with a URL or its option file."""


class Mode(IntEnum):
    """MySQL's `ssl-mode`, from the least strict."""

    DISABLED = 0
    PREFERRED = 1
    REQUIRED = 2
    VERIFY_CA = 3
    VERIFY_IDENTITY = 4


_FILES: Final = {"ssl_ca", "ssl_capath", "ssl_crl", "ssl_cert", "ssl_key", "ssl_key_password", "ssl_cipher"}
_FLAGS: Final = {
    *("ssl", "ssl_disabled", "requiressl"),
    *("ssl_verify_cert", "ssl_verify_identity", "ssl_verify_server_cert"),
}
_MODES: Final = {
    "ssl_mode": {
        **{mode.name.lower(): mode for mode in Mode},
        "disable": Mode.DISABLED,
        "allow": Mode.PREFERRED,
        "prefer": Mode.PREFERRED,  # as PostgreSQL spells them
        "require": Mode.REQUIRED,
        "no_verify": Mode.REQUIRED,
        "verify_full": Mode.VERIFY_IDENTITY,
    },
    "sslaccept": {"accept_invalid_certs": Mode.REQUIRED, "strict": Mode.VERIFY_IDENTITY},  # Prisma
    "tls": {  # Go
        "false": Mode.DISABLED,
        "preferred": Mode.PREFERRED,
        "skip_verify": Mode.REQUIRED,
        "true": Mode.VERIFY_IDENTITY,
    },
}
_VERSIONS: Final = {"tlsv1.2": ssl.TLSVersion.TLSv1_2, "tlsv1.3": ssl.TLSVersion.TLSv1_3}

OPTIONS: Final = {*_FILES, *_FLAGS, *_MODES, "sslcert", "tls_version"}
ALIASES: Final = {
    **{f"ssl{name}": f"ssl_{name}" for name in ("mode", "ca", "capath", "key", "cipher")},
    "sslrootcert": "ssl_ca",
    **dict.fromkeys(("ssl_password", "ssl_passphrase", "sslpassword"), "ssl_key_password"),
    "ssl_check_hostname": "ssl_verify_identity",
    "usessl": "ssl",
    "verifyservercertificate": "ssl_verify_cert",  # JDBC
    "sslverify": "ssl_verify_server_cert",
    "ssl_rejectunauthorized": "ssl_verify_server_cert",  # Ruby and Node
    "ssl_verify_mode": "ssl_verify_cert",
}


def spread(text: str) -> list[tuple[str, str]]:
    """Turn Node's `ssl={"ca": ...}` into one option for each of its keys."""
    try:
        settings = json.decode(text, type=dict[str, str | bool])
    except DecodeError:
        raise Unusable('its ssl is not an object such as {"rejectUnauthorized":true}.') from None
    defaults = {"rejectUnauthorized": True}
    return [("ssl", "true"), *((f"ssl_{name}", str(value)) for name, value in (defaults | settings).items())]


def combine(options: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Keep the last value of each option, unless an earlier one asks more of TLS."""
    given: dict[str, str] = {}
    for name, value in options:
        if name not in given or mode_of({name: value}) >= mode_of({name: given[name]}):
            given[name] = value
    return given


def mode_of(given: Mapping[str, str]) -> Mode:
    """Where options disagree the strictest counts, so that no demand to verify the server is dropped."""
    flags = {name: _flag(name, given[name]) for name in given.keys() & _FLAGS}
    stated = [_mode(name, given[name]) for name in _MODES if given.get(name)]
    if flags.get("ssl_verify_identity") or flags.get("ssl_verify_server_cert"):
        stated.append(Mode.VERIFY_IDENTITY)
    if flags.get("ssl_verify_cert"):
        stated.append(Mode.VERIFY_CA)
    is_required = flags.get("ssl") or flags.get("requiressl")
    if stated:
        return max(*stated, Mode.REQUIRED if is_required else Mode.DISABLED)
    if not is_required and (flags.get("ssl_disabled") or flags.get("ssl") is False):
        return Mode.DISABLED
    files = _files(given)
    may_verify = flags.get("ssl_verify_cert", True) and flags.get("ssl_verify_server_cert", True)
    if may_verify and files.keys() & {"ssl_ca", "ssl_capath"}:
        return Mode.VERIFY_IDENTITY if flags.get("ssl_verify_identity", True) else Mode.VERIFY_CA
    return Mode.REQUIRED if is_required or files or given.get("tls_version") else Mode.PREFERRED


def context_for(given: Mapping[str, str], mode: Mode) -> ssl.SSLContext:
    files = _files(given)
    try:
        context = ssl.create_default_context(cafile=files.get("ssl_ca"), capath=files.get("ssl_capath"))
        if "ssl_crl" in files:
            context.load_verify_locations(files["ssl_crl"])
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        if "ssl_cert" in files:
            context.load_cert_chain(files["ssl_cert"], files.get("ssl_key"), files.get("ssl_key_password", ""))
        if "ssl_cipher" in files:
            context.set_ciphers(files["ssl_cipher"])
    except OSError as error:
        raise Unusable(f"{error}. Check its {', '.join(sorted(files))}.") from None
    if listed := given.get("tls_version"):
        if not (versions := [version for name, version in _VERSIONS.items() if name in listed.lower()]):
            raise Unusable(f"tls_version={listed} lists neither TLSv1.2 nor TLSv1.3.")
        context.minimum_version, context.maximum_version = min(versions), max(versions)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which the certificates that MySQL makes for itself fail
    context.check_hostname = mode is Mode.VERIFY_IDENTITY
    context.verify_mode = ssl.CERT_NONE if mode is Mode.REQUIRED else ssl.CERT_REQUIRED
    return context


def _files(given: Mapping[str, str]) -> dict[str, str]:
    files = {name: given[name] for name in _FILES if given.get(name)}
    if certificate := given.get("sslcert"):  # Prisma means the authority's. Others mean the client's, and add its key.
        files["ssl_cert" if "ssl_key" in files else "ssl_ca"] = certificate
    return files


def _mode(name: str, value: str) -> Mode:
    if (mode := _MODES[name].get(value.lower().replace("-", "_"))) is None:
        choices = Mode.__members__ if name == "ssl_mode" else _MODES[name]
        raise Unusable(f"{name}={value} is none of {', '.join(choices)}.")
    return mode


def _flag(name: str, value: str) -> bool:
    if value.lower() in ("true", "1", "yes", "on", "2", "required"):  # the last two are values of PyMySQL's verify_mode
        return True
    if value.lower() in ("false", "0", "no", "off", "none"):
        return False
    raise Unusable(f"{name}={value} is neither true nor false.")
