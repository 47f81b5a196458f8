package local_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const guestPort = "7000"

// runGuest is the first process of the tests' instances. It does what a test
// asks over HTTP, so every test also has the host reach an instance.
func runGuest() error {
	return http.ListenAndServe(":"+guestPort, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := guestAction(r.URL.Path[1:], r.URL.Query()["arg"])
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(w, result)
	}))
}

func guestAction(action string, args []string) (string, error) {
	switch action {
	case "hostname":
		return os.Hostname()
	case "read":
		data, err := os.ReadFile(args[0])
		return string(data), err
	case "write":
		return "", os.WriteFile(args[0], []byte(args[1]), 0o644)
	case "mkdir":
		return "", os.Mkdir(args[0], 0o755)
	case "stat":
		var stat unix.Stat_t
		err := unix.Stat(args[0], &stat)
		return fmt.Sprintf("%d %o", stat.Uid, stat.Mode&0o7777), err
	case "bind":
		return "", unix.Mount(args[0], args[1], "", unix.MS_BIND, "")
	case "remount":
		return "", unix.Mount("", args[0], "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_NOSUID|unix.MS_NODEV, "")
	case "keyring":
		_, err := unix.KeyctlGetKeyringID(unix.KEY_SPEC_PROCESS_KEYRING, true)
		return "", err
	case "resolve":
		addresses, err := net.LookupHost(args[0])
		return strings.Join(addresses, " "), err
	case "reverse":
		names, err := net.LookupAddr(args[0])
		return strings.Join(names, " "), err
	case "get":
		return get(args[0])
	case "udp":
		return askUDP(args[0])
	case "transfer":
		return "", transfer(args[0], args[1])
	case "dns":
		return askDNS(args[0], args[1], args[2])
	case "child":
		return "", exec.Command("/proc/self/exe", args...).Run()
	case "exit":
		return "", exitWith(args[0], args[1])
	}
	return "", fmt.Errorf("unknown action %q", action)
}

func exitWith(code, output string) error {
	status, err := strconv.Atoi(code)
	if err != nil {
		return err
	}
	fmt.Print(output)
	os.Exit(status)
	return nil
}

// allocate touches 256 MiB.
func allocate() error {
	memory, err := unix.Mmap(-1, 0, 256<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	for i := 0; i < len(memory); i += 4096 {
		memory[i] = 1
	}
	return err
}

// get uses no proxy, and no connection twice.
func get(url string) (string, error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 30 * time.Second}
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", errors.New(string(body))
	}
	return string(body), err
}
