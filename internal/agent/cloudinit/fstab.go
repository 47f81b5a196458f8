package cloudinit

import (
	"errors"
	"os"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/userdata"
)

const fstabPath = "/etc/fstab"

// fstabMark is the option by which cloud-init knows its own lines.
const fstabMark = "comment=cloudconfig"

func addMounts(entries []userdata.FstabEntry) error {
	old, err := os.ReadFile(fstabPath)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := os.WriteFile(fstabPath, []byte(fstabWith(string(old), entries)), 0o644); err != nil {
		return err
	}
	var errs []error
	for _, entry := range entries {
		if strings.HasPrefix(entry[1], "/") {
			errs = append(errs, os.MkdirAll(entry[1], 0o755))
		}
	}
	return errors.Join(append(errs, run("mount", "-a"))...)
}

// fstabWith replaces the lines that cloud-config wrote before.
func fstabWith(old string, entries []userdata.FstabEntry) string {
	var text strings.Builder
	for line := range strings.Lines(old) {
		if !strings.Contains(line, fstabMark) {
			text.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	escape := strings.NewReplacer(`\`, `\134`, " ", `\040`, "\t", `\011`)
	for _, entry := range entries {
		entry[3] += "," + fstabMark
		for i := range entry {
			entry[i] = escape.Replace(entry[i])
		}
		text.WriteString(strings.Join(entry[:], "\t") + "\n")
	}
	return text.String()
}
