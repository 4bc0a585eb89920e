"""What every sandbox shows of the system, and the environment that it starts with."""

import functools
import glob
import os

from remit.activities.sandbox.mounts import PRIVATE, Kind, Mount

_TREES = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
# Named one by one: for root, every file in /etc is readable, keys and password hashes too.
_ETC = (
    *("alternatives", "ld.so.cache", "ld-musl-*", "localtime", "os-release", "protocols"),
    *("services", "mime.types", "fonts", "java*", "maven/m2.conf", "maven/logging", "php*", "R"),
    *("ssl/certs", "ssl/cert.pem", "ssl/ca-bundle.pem", "ssl/openssl.cnf", "crypto-policies"),
    *("pki/tls/certs", "pki/tls/cert.pem", "pki/ca-trust", "ca-certificates/extracted"),
)
_BUNDLES = ("ssl/certs/ca-certificates.crt", "pki/tls/certs/ca-bundle.crt", "ssl/cert.pem")

HOSTNAME = "sandbox"
SPARE_HOME = f"{PRIVATE}/home"
GIT_CONFIG = "/etc/gitconfig"
GIT_IGNORE = "/etc/gitignore"
GIT_SETTINGS = (
    ("safe.directory", "*"),
    ("core.excludesFile", GIT_IGNORE),
    # Upkeep would be killed midway, and would take the worktrees that it cannot see for gone.
    ("gc.auto", "0"),
    ("gc.worktreePruneExpire", "never"),
    ("maintenance.auto", "false"),
    # Root's files seem to have another owner here, and git would read every one of them again.
    ("core.checkStat", "default" if os.getuid() else "minimal"),
)


@functools.cache
def system_mounts() -> tuple[Mount, ...]:
    trees = (
        Mount(path, Kind.LINK, os.readlink(path))
        if os.path.islink(path)
        else Mount(path, Kind.SHOW)
        for path in _TREES
        if os.path.exists(path)
    )
    etc = (Mount(path, Kind.SHOW) for name in _ETC for path in glob.glob(f"/etc/{name}"))
    return (*trees, *etc, Mount("/tmp", Kind.SCRATCH))


@functools.cache
def certificate_bundle() -> str | None:
    return next(filter(os.path.isfile, (f"/etc/{name}" for name in _BUNDLES)), None)


def identity() -> tuple[int, int]:
    """Root appears as an ordinary user, since programs expect powers of root that it lacks here."""
    return (os.getuid(), os.getgid()) if os.getuid() else (1000, 1000)


def system_files(home: str) -> dict[str, str]:
    user, group = identity()
    return {
        "/etc/passwd": f"remit:x:{user}:{group}::{home}:/bin/sh\nnobody:x:65534:65534::/:\n",
        "/etc/group": f"remit:x:{group}:\nnogroup:x:65534:\n",
        "/etc/hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n",
    }


def clean_environment(home: str, search_path: str) -> dict[str, str]:
    return {
        "PATH": search_path or os.defpath,
        "HOME": home,
        "USER": "remit",
        "LOGNAME": "remit",
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "GIT_CONFIG_SYSTEM": GIT_CONFIG,
        "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_TERMINAL_PROMPT": "0",
    }
