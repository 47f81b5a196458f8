package supervisor

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/lib/retry"
)

// The router's way out is a tap device, whose packets slirp4netns turns into
// ordinary connections from the host. The host forwards nothing, so it is no
// router, and its firewall sees only a program that connects out.

const (
	// RelayLink is the tap device.
	RelayLink = "relay"
	// RelayGroup is the group id by which root's firewall knows slirp4netns's sockets. No instance has it.
	RelayGroup = idmap.HostBase - 1
)

// slirpSubnet is in the part of a range that no network has.
func slirpSubnet(claimed netip.Prefix) netip.Prefix {
	octets := claimed.Addr().As4()
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{octets[0], octets[1], 0, 128}), 25)
}

// slirp is one run of slirp4netns.
type slirp struct {
	process *os.Process
	ended   chan struct{}
}

// setSlirp starts or ends slirp4netns. The caller holds r.mu, and is in the host's network namespace.
func (r *router) setSlirp(on bool) (err error) {
	switch running := r.slirp; {
	case on && running == nil:
		if err := r.startHostGuard(); err != nil {
			return err
		}
		r.slirp, err = r.startSlirp()
	case !on && running != nil:
		r.slirp = nil
		_ = running.process.Kill() // it may have just ended
		<-running.ended
	}
	return err
}

func (r *router) startSlirp() (*slirp, error) {
	program, err := LookPath("slirp4netns")
	if err != nil {
		return nil, fmt.Errorf("%w, or use --egress none", err)
	}
	ready, readyEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer discard(ready)
	defer discard(readyEnd)
	output, pipe, err := captureOutput(os.DevNull)
	if err != nil {
		return nil, err
	}
	// It need not serve names, as the router does.
	cmd := exec.Command(program, "--configure", "--cidr", slirpSubnet(r.claimed).String(),
		"--disable-host-loopback", "--disable-dns",
		"--mtu", strconv.Itoa(networkMTU), "--enable-sandbox", "--enable-seccomp",
		"--ready-fd", "3", "--netns-type", "path", "/proc/self/fd/4", RelayLink)
	cmd.ExtraFiles, cmd.Stderr = []*os.File{readyEnd, r.namespace.file}, pipe
	if !idmap.Rootless() {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Gid: RelayGroup}}
	}
	exited, err := r.reaper.Start(cmd)
	discard(pipe)
	discard(readyEnd)
	if err != nil {
		return nil, err
	}
	_ = ready.SetReadDeadline(time.Now().Add(time.Minute)) // a pipe takes one
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		_ = cmd.Process.Kill() // it has most likely ended
		_ = cmd.Process.Release()
		return nil, errors.New("slirp4netns did not start; see `muster doctor`, or use --egress none: " + strings.TrimSpace(output.finish()))
	}
	s := &slirp{cmd.Process, make(chan struct{})}
	go func() {
		code := <-exited
		close(s.ended)
		r.restartSlirp(s, fmt.Errorf("status %d: %s", code, output.finish()))
	}()
	return s, nil
}

// restartSlirp replaces a run that has ended, and keeps trying for as long as that run is the wanted one.
func (r *router) restartSlirp(dead *slirp, cause error) {
	defer func() { _ = dead.process.Release() }()
	backoff := retry.Backoff{First: time.Second, Longest: time.Minute}
	for failures := 1; cause != nil; failures++ {
		time.Sleep(backoff.After(failures))
		cause = r.replaceSlirp(dead, cause)
	}
}

func (r *router) replaceSlirp(dead *slirp, cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slirp != dead {
		return nil // It was ended on purpose.
	}
	slog.Error("starting slirp4netns again", "error", cause)
	next, err := r.startSlirp()
	if err == nil {
		r.slirp = next
	}
	return err
}
