package users

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/retry"
)

// The columns of the tables.
const (
	nameColumn    = 0
	idColumn      = 2 // of passwd and group
	gidColumn     = 3 // of passwd
	homeColumn    = 5
	shellColumn   = 6
	membersColumn = 3 // of group and gshadow
)

// table is a colon-separated file such as /etc/passwd. Lines that are not its
// rows, such as comments, are kept as they are.
type table struct {
	path  string
	width int
	rows  [][]string
	// absent says that the image does without the file.
	absent bool
}

func readTable(path string, width int) (*table, error) {
	text, err := os.ReadFile(path)
	t := &table{path: path, width: width, absent: errors.Is(err, fs.ErrNotExist)}
	for line := range strings.Lines(string(text)) {
		t.rows = append(t.rows, strings.Split(strings.TrimSuffix(line, "\n"), ":"))
	}
	if t.absent {
		return t, nil
	}
	return t, err
}

// find returns the first row with a value in a column, or nil. The row may be changed in place.
func (t *table) find(column int, value string) []string {
	for _, row := range t.rows {
		if len(row) == t.width && row[column] == value {
			return row
		}
	}
	return nil
}

// add adds a row, unless there is one of that name.
func (t *table) add(row ...string) {
	if t.find(nameColumn, row[nameColumn]) == nil {
		t.rows = append(t.rows, row)
	}
}

func (t *table) remove(name string) {
	t.rows = slices.DeleteFunc(t.rows, func(row []string) bool { return row[nameColumn] == name })
}

func members(row []string) []string {
	return strings.FieldsFunc(row[membersColumn], func(r rune) bool { return r == ',' })
}

// setMember puts a user in a group, or takes them out.
func (t *table) setMember(group, user string, member bool) {
	row := t.find(nameColumn, group)
	if row == nil || slices.Contains(members(row), user) == member {
		return
	}
	names := slices.DeleteFunc(members(row), func(name string) bool { return name == user })
	if member {
		names = append(names, user)
	}
	row[membersColumn] = strings.Join(names, ",")
}

func (t *table) save() error {
	if t.absent {
		return nil
	}
	var text strings.Builder
	for _, row := range t.rows {
		text.WriteString(strings.Join(row, ":") + "\n")
	}
	return replaceFile(t.path, text.String(), 0o644)
}

// replaceFile never lets a reader see half a file. One that exists keeps its
// owner and mode, and is not touched if it has the text already.
func replaceFile(path, text string, mode fs.FileMode) error {
	if old, err := os.ReadFile(path); err == nil && string(old) == text {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".muster-")
	if err != nil {
		return err
	}
	var old syscall.Stat_t
	if syscall.Stat(path, &old) == nil {
		mode, err = fs.FileMode(old.Mode).Perm(), temp.Chown(int(old.Uid), int(old.Gid))
	}
	_, writeErr := temp.WriteString(text)
	if err = errors.Join(err, writeErr, temp.Chmod(mode), temp.Close()); err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return os.Rename(temp.Name(), path)
}

// lockTables takes the lock of lckpwdf(3), which useradd and its kin hold while
// they edit, and waits as long as they would. Closing the file releases it.
func lockTables(root string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(root, "etc/.pwd.lock"), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	err = retry.While(context.Background(), unix.EAGAIN, 15*time.Second, func() error {
		return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", file.Name(), err), file.Close())
	}
	return file, nil
}
