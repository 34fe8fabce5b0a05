package rls

import "golang.org/x/sys/unix"

// yieldCore lets a process that shares the core, such as NATS, run now and not
// at the kernel's next tick.
func yieldCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
