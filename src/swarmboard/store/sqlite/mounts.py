"""Which kind of file system a path is on, where the system says."""

import os
import re
from pathlib import Path

MOUNT_TABLE = Path("/proc/self/mounts")
# WAL needs memory that all processes share, which these cannot give.
_NETWORK = re.compile(
    r"nfs\d?|cifs|smb\w*|9p|afs|ceph|lustre|gpfs|beegfs|gfs2|ocfs2|davfs"
    r"|fuse\.(sshfs|glusterfs|ceph\S*|s3fs|gcsfuse|rclone|juicefs|blobfuse\d?)"
)


def network_file_system(path: Path) -> str | None:
    if not MOUNT_TABLE.exists():
        return None
    kind, longest = "", 0
    table = os.fsdecode(MOUNT_TABLE.read_bytes())
    for escaped, mounted_kind in re.findall(r"^[^ ]* ([^ ]+) ([^ ]+) ", table, re.MULTILINE):
        point = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped)
        if len(point) >= longest and f"{path}/".startswith(f"{point.rstrip('/')}/"):
            kind, longest = mounted_kind, len(point)
    return kind if _NETWORK.fullmatch(kind) else None
