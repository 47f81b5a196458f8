package proc

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// These lend one thread of the agent a user's identity, for the kernel's checks that go by that and not by capabilities.

// AsUser runs work with a user's effective id, and still with root's access to files.
func AsUser(uid int, work func()) {
	runtime.LockOSThread()
	// Go's own Seteuid would change every thread. A failure shows as a refusal in work.
	const unchanged = ^uintptr(0)
	_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(uid), unchanged)
	_ = unix.Setfsuid(0)
	work()
	_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, unchanged, 0, unchanged) // The real id is still root's, so this cannot fail.
	runtime.UnlockOSThread()
}

// withFilesOf runs work with a user's access to files. A Pod's root needs that to look into the user's processes.
func withFilesOf(uid, gid int, work func()) {
	runtime.LockOSThread()
	_, _ = unix.Setfsgid(gid), unix.Setfsuid(uid) // A failure shows as a refusal in work.
	work()
	_, _ = unix.Setfsuid(0), unix.Setfsgid(0)
	runtime.UnlockOSThread()
}
