package slurm

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func TestARestoreKeepsThePresentStateOnceAndItsNextID(t *testing.T) {
	state := func(next uint32, jobs string) string {
		return string(binary.BigEndian.AppendUint32([]byte(jobStateHeader+"tttttttt"), next)) + jobs
	}
	unknown := func(state string) string {
		return strings.Replace(state, "\x2a\x00", "\x2b\x00", 1)
	}
	then := state(12, "then")
	for _, c := range []struct{ present, saved, want string }{
		{state(300, "now"), then, state(300, "then")},
		{state(5, "now"), then, then},
		{state(1<<31, "damaged"), then, then},
		{"cut", then, then},
		{unknown(state(300, "now")), then, then},
		{state(300, "now"), unknown(then), unknown(then)},
	} {
		var saved bytes.Buffer
		archive, dir := tar.NewWriter(&saved), t.TempDir()
		files := fstest.MapFS{"job_state": {Data: []byte(c.saved), Mode: 0o600}}
		if err := errors.Join(archive.AddFS(files), archive.Close(), os.WriteFile(filepath.Join(dir, "job_state"), []byte(c.present), 0o600)); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			args := scriptArgs(unpackScript(dir, time.Unix(0, 0)))
			unpack := exec.CommandContext(t.Context(), args[0], args[1:]...)
			unpack.Stdin = bytes.NewReader(saved.Bytes())
			if output, err := unpack.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, output)
			}
		}
		for name, want := range map[string]string{"job_state": c.want, "replaced/19700101-000000.000/job_state": c.present} {
			if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
	}
}
