"""Why a machine cannot build a sandbox, and the fix."""

import os
import sys
from pathlib import Path

from remit.activities.sandbox.repositories import read_line

_KERNEL_REFUSALS = ("namespace", "uid map", "RTM_NEW", "Operation not permitted", "make / slave")


def missing() -> str:
    if sys.platform != "linux":
        return "the sandbox needs Linux. Run the worker on a Linux machine or VM"
    return (
        "there is no sandbox, because bubblewrap was not found. "
        "Install bubblewrap 0.10 or later, then run `remit down` and `remit up`"
    )


def explain(complaint: str, bwrap: Path, machine: str = "") -> str:
    """`complaint` is bubblewrap's own. `machine` is where /proc and the like are found."""
    cause = f"the sandbox cannot be built ({complaint[:300] or 'bubblewrap failed'})."
    if not any(sign in complaint for sign in _KERNEL_REFUSALS):
        return f"{cause} If it fails again, run `remit doctor`"
    if read_line(f"{machine}/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
        profile = f'profile remit-bwrap "{bwrap}" flags=(unconfined) {{ userns, }}'
        return (
            f"{cause} AppArmor restricts user namespaces. Allow them for bubblewrap: "
            f"echo 'abi <abi/4.0>, {profile}' | sudo tee /etc/apparmor.d/remit-bwrap "
            "&& sudo apparmor_parser -r /etc/apparmor.d/remit-bwrap"
        )
    if any(os.path.exists(machine + sign) for sign in ("/.dockerenv", "/run/.containerenv")):
        return (
            f"{cause} The container's seccomp profile forbids user namespaces. Start it with "
            "--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
            "--security-opt systempaths=unconfined"
        )
    return (
        f"{cause} Turn user namespaces on: sudo sysctl -w user.max_user_namespaces=15000, "
        "and on older Debian also kernel.unprivileged_userns_clone=1"
    )
