package state

import (
	"os"

	"golang.org/x/sys/unix"
)

// uncache frees the system's copy of what is on disk. Nothing reads it before the next
// start, and it would count against a container's memory.
func uncache(f *os.File) { _ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) }
