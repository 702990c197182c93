"""Key files: PEM for Ed25519, and the bare secret in `NAME.hmac`."""

import hmac
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key

from .errors import SetupError

K = TypeVar("K")

Sign = Callable[[bytes], bytes]
Verify = Callable[[bytes, bytes], bool]
"""Takes the signature, then what was signed."""

_PRIME = 2**255 - 19
_ORDER_8 = 0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826
_WEAK_POINTS = (0, 1, _PRIME - 1, _ORDER_8, _PRIME - _ORDER_8)
"""The y coordinates of small order. Under such a public key, anybody can sign."""


def read_signing_key(path: Path) -> Sign:
    return _read(path, _hmac_signer, _ed25519_signer, "`openssl genpkey -algorithm ed25519`")


def read_trusted_keys(folder: Path) -> dict[str, Verify]:
    """Every `<peer>.pub` and `<peer>.hmac` in the folder."""
    try:
        paths = [path for path in folder.iterdir() if path.suffix.lower() in (".pub", ".hmac")]
    except OSError as cause:
        raise SetupError(f"cannot read the folder of trusted keys: {cause}") from None
    keys = {}
    for path in paths:
        if path.stem in keys:
            raise SetupError(f"{folder} holds two keys for {path.stem!r}: remove one")
        keys[path.stem] = _read(path, _hmac_verifier, _ed25519_verifier, "`openssl pkey -pubout`")
    return keys


def _read(path: Path, from_secret: Callable[[bytes], K], from_pem: Callable[[bytes], K], maker: str) -> K:
    try:
        content = path.read_bytes()
    except OSError as cause:
        raise SetupError(f"cannot read the key file: {cause}") from None
    if path.suffix.lower() == ".hmac":
        secret = content.removesuffix(b"\r\n" if content.endswith(b"\r\n") else b"\n")
        if not secret:
            raise SetupError(f"the HMAC secret in {path} is empty: make one with `openssl rand -hex 32`")
        return from_secret(secret)
    try:
        return from_pem(content.decode("utf-8-sig").strip().encode())
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise SetupError(
            f"cannot use the key file {path}: it must be a sound, unencrypted Ed25519 key in UTF-8 PEM, "
            f"as {maker} writes, or an HMAC secret in a file named NAME.hmac"
        ) from None


def _hmac_signer(secret: bytes) -> Sign:
    return lambda signed: hmac.digest(secret, signed, "sha256")


def _hmac_verifier(secret: bytes) -> Verify:
    sign = _hmac_signer(secret)
    return lambda signature, signed: hmac.compare_digest(signature, sign(signed))


def _ed25519_signer(pem: bytes) -> Sign:
    key = load_pem_private_key(pem, password=None)
    if not isinstance(key, Ed25519PrivateKey):
        raise TypeError("not Ed25519")
    return key.sign


def _ed25519_verifier(pem: bytes) -> Verify:
    key = load_pem_public_key(pem)
    if not isinstance(key, Ed25519PublicKey):
        raise TypeError("not Ed25519")
    if int.from_bytes(key.public_bytes_raw(), "little") % 2**255 % _PRIME in _WEAK_POINTS:
        raise ValueError("weak")

    def verify(signature: bytes, signed: bytes) -> bool:
        try:
            key.verify(signature, signed)
        except InvalidSignature:
            return False
        return True

    return verify
