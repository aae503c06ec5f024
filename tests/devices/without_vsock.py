"""Runs a command that cannot open a vsock socket, which a network namespace may not confine:  without_vsock.py COMMAND..."""

import errno
import os
import socket
import sys

import seccomp


def main() -> None:
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    rules.add_rule(seccomp.ERRNO(errno.EPERM), "socket", seccomp.Arg(0, seccomp.EQ, socket.AF_VSOCK))
    rules.load()
    try:
        socket.socket(socket.AF_VSOCK).close()
    except PermissionError:
        os.execvp(sys.argv[1], sys.argv[1:])
    sys.exit("The filter does not hold, so nothing was started.")


if __name__ == "__main__":
    main()
