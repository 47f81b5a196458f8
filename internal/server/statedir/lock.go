package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// The lock is a POSIX one because the kernel then names the process that has it. A process
// id in a file could belong to a stranger after a crash.

// ErrLocked means that another process has the folder.
var ErrLocked = errors.New("another Muster server is using")

// Whoever has the folder locks the file's first byte, and a server the second too.
// A server also has the third until it has recorded its address.
const (
	serverByte   = 1
	startingByte = 2
)

// Claim is a process's hold on the folder.
type Claim struct{ file *os.File }

// Close lets go of the folder.
func (c Claim) Close() error { return c.file.Close() }

// Announce tells clients that LastServer now has this server's address.
func (c Claim) Announce() error {
	return unix.FcntlFlock(c.file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_UNLCK, Start: startingByte, Len: 1})
}

// Lock claims the folder for this server, until the result is closed or the process ends.
func (d Dir) Lock() (Claim, error) { return d.lock(startingByte + 1) }

// LockForUpkeep is Lock for a command such as a restore, which must not be taken for a server and stopped.
func (d Dir) LockForUpkeep() (Claim, error) { return d.lock(serverByte) }

func (d Dir) lock(bytes int64) (Claim, error) {
	file, err := os.OpenFile(d.path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return Claim{}, err
	}
	if err = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Len: bytes}); err == nil {
		return Claim{file}, nil
	}
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		err = fmt.Errorf("%w %s; stop it with `muster down`, or set MUSTER_HOME to another folder", ErrLocked, d)
	}
	return Claim{}, errors.Join(err, file.Close())
}

// Process is the server that has the folder. It is zero if none has.
type Process struct {
	PID int
	// Starting means that it has yet to Announce. Until then LastServer has an earlier
	// address, at which another installation may answer: after a restore, with the same key.
	Starting bool
}

// ServerProcess returns the server that has the folder. That server itself must not call it: closing the file would release the lock.
//
// Both facts come from one look at the lock. With two, a server that failed to start in between would pass for one that is ready.
func (d Dir) ServerProcess() (Process, error) {
	file, err := os.Open(d.path(lockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return Process{}, nil
	} else if err != nil {
		return Process{}, err
	}
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: serverByte, Len: 1} // The kernel answers with the holder's whole range.
	if err := errors.Join(unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock), file.Close()); err != nil || lock.Type == unix.F_UNLCK {
		return Process{}, err
	}
	if lock.Pid <= 0 {
		return Process{}, fmt.Errorf("%w %s, from another container or machine; stop it there", ErrLocked, d)
	}
	return Process{PID: int(lock.Pid), Starting: lock.Start+lock.Len > startingByte}, nil
}

// ServerPID returns the PID of ServerProcess.
func (d Dir) ServerPID() (int, error) {
	server, err := d.ServerProcess()
	return server.PID, err
}
