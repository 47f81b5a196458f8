package cli

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
)

// browserWait is how long a browser has to start and ask for its link.
const browserWait = 30 * time.Second

// openInBrowser returns once the desktop's browser has been given a link. Every
// user of the machine can read a command's arguments, so the browser is started
// with a port of ours, which tells the link only to a process of the desktop's user.
func openInBrowser(ctx context.Context, link string) error {
	if os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") == "" {
		return exec.ErrNotFound
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	open, uid, err := browserCommand("http://" + listener.Addr().String() + "/")
	if err != nil {
		return err
	}
	if err := open.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, browserWait)
	defer cancel()
	go func() {
		failure := open.Wait() // it may last as long as the browser
		if failure != nil {
			cancel()
		}
	}()
	return redirectOnce(ctx, listener, uid, link)
}

// browserCommand also returns the user that the browser runs as.
func browserCommand(address string) (open *exec.Cmd, uid uint32, err error) {
	open = exec.Command("xdg-open", address)
	open.Dir, open.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	caller, err := user.LookupId(os.Getenv("SUDO_UID"))
	if err != nil || os.Geteuid() != 0 {
		return open, uint32(os.Geteuid()), nil
	}
	// Under sudo the desktop is the caller's, and browsers refuse to run as root.
	callerUID, uidErr := strconv.ParseUint(caller.Uid, 10, 32)
	callerGID, gidErr := strconv.ParseUint(caller.Gid, 10, 32)
	open.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(callerUID), Gid: uint32(callerGID)}
	open.Env = append(os.Environ(), "HOME="+caller.HomeDir, "USER="+caller.Username, "XDG_RUNTIME_DIR=/run/user/"+caller.Uid)
	return open, uint32(callerUID), cmp.Or(uidErr, gidErr)
}

// redirectOnce serves a listener on loopback until a process of one user has been sent on to a link.
func redirectOnce(ctx context.Context, listener net.Listener, uid uint32, link string) error {
	ctx, finish := context.WithCancelCause(ctx)
	defer finish(nil)
	sent := errors.New("the link was sent")
	server := &http.Server{ReadHeaderTimeout: browserWait, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !belongsTo(uid, r.RemoteAddr, listener.Addr()) {
			http.Error(w, "This page is for the user who ran `muster console`. If that is you, open the link that it printed.", http.StatusForbidden)
			return
		}
		w.Header().Set("Location", link)
		w.Header().Set("Content-Length", "0")
		w.WriteHeader(http.StatusSeeOther)
		_ = http.NewResponseController(w).Flush() // the link is printed as well
		finish(sent)
	})}
	go func() { finish(server.Serve(listener)) }()
	<-ctx.Done()
	_ = server.Close()
	if cause := context.Cause(ctx); !errors.Is(cause, sent) {
		return cause
	}
	return nil
}

// belongsTo asks the kernel whose socket is at the client's end of a connection on loopback.
func belongsTo(uid uint32, client string, server net.Addr) bool {
	address, err := net.ResolveTCPAddr("tcp4", client)
	if err != nil {
		return false
	}
	socket, err := netlink.SocketGet(address, server)
	// A socket that was closed has no inode, and reads as root's.
	return err == nil && socket.UID == uid && socket.INode != 0
}
