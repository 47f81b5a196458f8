package size

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// HasOwnFigures reports whether the provider has put the instance's own memory and load into /proc.
func HasOwnFigures() bool {
	var stat unix.Statfs_t
	return unix.Statfs("/proc/meminfo", &stat) == nil && stat.Type == unix.FUSE_SUPER_MAGIC
}

// ShowOwnFigures makes the rest agree with those: the list of swap areas, and the system call sysinfo.
// slurmd asks that call for free memory and load, and so do the C library's sysconf and getloadavg.
//
// The call is answered by the agent, for itself and for all that it starts from now on.
func ShowOwnFigures() error {
	heading := func(text string) string { return strings.SplitAfter(text, "\n")[0] }
	if err := errors.Join(os.MkdirAll(standIns, 0o755), rewrite("/proc/swaps", heading)); err != nil {
		return err
	}
	listener, err := interceptSysinfo()
	if err != nil {
		return fmt.Errorf("intercept sysinfo: %w", err)
	}
	go answerCalls(listener)
	return nil
}

// interceptSysinfo installs a seccomp filter, and returns the descriptor at which the calls wait.
func interceptSysinfo() (*os.File, error) {
	const numberOffset, architectureOffset = 0, 4 // in struct seccomp_data
	architecture := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: architectureOffset},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: architecture, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: numberOffset},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_SYSINFO, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW |
		unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH // for every thread of the agent's
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return nil, errno
	}
	// Only a descriptor that does not block is given to Go's poller, which spares a thread.
	err := unix.SetNonblock(int(fd), true)
	return os.NewFile(fd, "sysinfo"), err
}

// call and answer are the kernel's seccomp_notif and seccomp_notif_resp.
type call struct {
	id           uint64
	pid, flags   uint32
	number, arch uint32
	instruction  uint64
	args         [6]uint64
}

type answer struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

func answerCalls(listener *os.File) {
	conn, err := listener.SyscallConn()
	if err != nil {
		return // It fails only for a nil file.
	}
	_ = conn.Read(func(fd uintptr) (done bool) { // It ends only with the agent.
		// Receiving blocks whatever the descriptor's mode, so it is done only for a call that waits.
		for callWaits(fd) {
			var waiting call
			if ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&waiting)) == nil {
				reply := answerCall(fd, waiting)
				_ = ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply)) // The caller may have been killed.
			}
		}
		return false
	})
}

func callWaits(fd uintptr) bool {
	for {
		poll := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		if _, err := unix.Poll(poll, 0); !errors.Is(err, unix.EINTR) {
			return poll[0].Revents&unix.POLLIN != 0
		}
	}
}

// answerCall leaves to the kernel a call that it cannot answer, such as one with a bad address.
func answerCall(fd uintptr, waiting call) answer {
	info, err := readSysinfo()
	if err == nil {
		// A caller that a signal has interrupted meanwhile may be using that memory for something else.
		err = ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&waiting.id))
	}
	if err == nil {
		size := int(unsafe.Sizeof(info))
		from := unix.Iovec{Base: (*byte)(unsafe.Pointer(&info))}
		from.SetLen(size)
		_, err = unix.ProcessVMWritev(int(waiting.pid), []unix.Iovec{from}, []unix.RemoteIovec{{Base: uintptr(waiting.args[0]), Len: size}}, 0)
	}
	if err != nil {
		return answer{id: waiting.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	}
	return answer{id: waiting.id}
}

func ioctl(fd, request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}

func readSysinfo() (info unix.Sysinfo_t, err error) {
	meminfo, memoryErr := os.ReadFile("/proc/meminfo")
	loadavg, loadErr := os.ReadFile("/proc/loadavg")
	var uptime unix.Timespec
	if err := errors.Join(memoryErr, loadErr, unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime)); err != nil {
		return info, err
	}
	bytesOf := func(name string) uint64 {
		var kibibytes uint64
		_, _ = fmt.Sscan(field(string(meminfo), name), &kibibytes) // the provider writes each of these
		return kibibytes << 10
	}
	info = unix.Sysinfo_t{Uptime: uptime.Sec, Totalram: bytesOf("MemTotal"), Freeram: bytesOf("MemFree"), Sharedram: bytesOf("Shmem"), Unit: 1}
	var loads [3]float64
	var running int
	_, err = fmt.Sscanf(string(loadavg), "%f %f %f %d/%d", &loads[0], &loads[1], &loads[2], &running, &info.Procs)
	for i, load := range loads {
		info.Loads[i] = uint64(load * (1 << unix.SI_LOAD_SHIFT))
	}
	return info, err
}
