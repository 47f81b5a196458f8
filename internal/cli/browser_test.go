package cli

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const signInLink = "http://127.0.0.1:1/sign-in#one-time-token"

func TestTheBrowserGetsItsLinkButNotAsAnArgument(t *testing.T) {
	dir := t.TempDir()
	const browser = "#!/bin/sh\necho \"$@\" >$0.arguments\nexec curl --silent --noproxy '*' \"$1\"\n"
	if err := os.WriteFile(filepath.Join(dir, "xdg-open"), []byte(browser), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("DISPLAY", ":0")
	t.Setenv("SUDO_UID", "")
	if err := openInBrowser(t.Context(), signInLink); err != nil {
		t.Fatal(err)
	}
	arguments, err := os.ReadFile(filepath.Join(dir, "xdg-open.arguments"))
	if err != nil || strings.Contains(string(arguments), "one-time-token") {
		t.Errorf("the browser's arguments are %q, %v", arguments, err)
	}
}

func TestOnlyTheDesktopsUserIsToldTheLink(t *testing.T) {
	for desktopUID, want := range map[int]string{os.Geteuid(): signInLink, os.Geteuid() + 1: ""} {
		listener, err := net.Listen("tcp4", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() { _ = redirectOnce(ctx, listener, uint32(desktopUID), signInLink) }()
		client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
		reply, err := client.Get("http://" + listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_ = reply.Body.Close()
		if got := reply.Header.Get("Location"); got != want {
			t.Errorf("with the desktop's uid %d: got %s to %q, want %q", desktopUID, reply.Status, got, want)
		}
	}
}
