package loopdisk

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(program string, args ...string) error {
	if words, err := exec.Command("sh", append([]string{"-c", `PATH=$PATH:/usr/sbin:/sbin exec "$@"`, "sh", program}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, words)
	}
	return nil
}

// mountPoint gives the test's thread a mount namespace of its own, so that the host sees none of its mounts.
func mountPoint(t *testing.T) string {
	runtime.LockOSThread() // The thread ends with the test.
	must(t, unix.Unshare(unix.CLONE_NEWNS))
	must(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	target := t.TempDir()
	t.Cleanup(func() { _ = unix.Unmount(target, unix.MNT_DETACH) })
	return target
}

func unmount(t *testing.T, disk *Disk, target string) {
	must(t, errors.Join(disk.Close(), unix.Unmount(target, 0)))
}

func allocated(t *testing.T, path string) int64 {
	var stat unix.Stat_t
	must(t, unix.Stat(path, &stat))
	return stat.Blocks * 512
}

func TestASparseDiskTakesLittleAndCanBeHeldBack(t *testing.T) {
	target, blanks := mountPoint(t), Blanks{Run: run}
	for _, name := range []string{"formatted", "copied"} {
		image := filepath.Join(t.TempDir(), name)
		disk, err := blanks.Mount(image, 50<<30, target)
		must(t, err)
		if took := allocated(t, image); took > 8<<20 {
			t.Errorf("the %s disk takes %d bytes", name, took)
		}
		usage, err := disk.Usage()
		must(t, err)
		must(t, disk.Withhold(usage.Size-usage.Used-2<<20))
		must(t, os.WriteFile(target+"/small", make([]byte, 1<<20), 0o600))
		if err := os.WriteFile(target+"/large", make([]byte, 8<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
			t.Errorf("a write past what is not withheld: got %v", err)
		}
		unmount(t, disk, target)
	}
}

func TestASparseDiskOutlastsAHostThatFills(t *testing.T) {
	for _, takesRoom := range []bool{true, false} {
		host, target := mountPoint(t), mountPoint(t)
		must(t, unix.Mount("tmpfs", host, "tmpfs", 0, "size=200m"))
		disk, err := (&Blanks{Run: run}).Mount(host+"/image", 50<<30, target)
		must(t, err)
		must(t, os.WriteFile(target+"/earlier", make([]byte, 100<<20), 0o600))
		must(t, unix.Syncfs(int(disk.top.Fd())))
		if takesRoom {
			must(t, disk.TakeRoomAhead())
		}
		if err := os.WriteFile(host+"/filler", make([]byte, 200<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
			t.Fatalf("filling the host: %v", err)
		}

		text := bytes.Repeat([]byte("log "), 2000)
		for i := range 200 {
			folder := fmt.Sprint(target, "/job", i)
			_, _ = os.Mkdir(folder, 0o700), os.WriteFile(folder+"/log", text, 0o600) // They are read below.
		}
		_ = unix.Syncfs(int(disk.top.Fd()))
		forget(t, disk, target)
		lost := 0
		for i := range 200 {
			if read, _ := os.ReadFile(fmt.Sprint(target, "/disk/job", i, "/log")); !bytes.Equal(read, text) {
				lost++
			}
		}
		if (lost == 0) != takesRoom || disk.IsDamaged() == takesRoom {
			t.Errorf("with room taken %t, %d files are lost and the disk is damaged: %t", takesRoom, lost, disk.IsDamaged())
		}
		unmount(t, disk, target)
	}
}

// forget drops what the kernel remembers of a disk, so that it reads the image again.
func forget(t *testing.T, disk *Disk, target string) {
	must(t, errors.Join(disk.Close(), unix.Unmount(target, 0)))
	again, err := mount(disk.image, target, "errors=continue")
	must(t, err)
	disk.top, disk.device = again.top, again.device
}

func TestWhatAnInstanceMadeIsNoImage(t *testing.T) {
	volume := Reserved{Folder: t.TempDir(), Run: func(string, ...string) error { return errors.New("a program ran") }}
	copied := filepath.Join(volume.Folder, copiedName)
	must(t, errors.Join(os.Symlink("/etc/passwd", volume.image()), os.WriteFile(copied, nil, 0o600), os.Chown(copied, idmap.HostBase, idmap.HostBase)))
	must(t, errors.Join(volume.finishConversion(), volume.GiveBack()))
	if left, _ := os.ReadDir(volume.Folder); volume.IsConverted() || len(left) != 2 {
		t.Fatalf("the volume counts as converted, or has lost a file: %v", left)
	}
}

func TestAVolumeKeepsItsFilesThroughConversionGrowthAndCrashes(t *testing.T) {
	target := mountPoint(t)
	volume := Reserved{Folder: filepath.Join(t.TempDir(), "state"), Room: 64 << 20, Run: run}
	queue := filepath.Join("hash.1", "job_state")
	must(t, os.MkdirAll(filepath.Join(volume.Folder, "hash.1"), 0o700))
	must(t, os.WriteFile(filepath.Join(volume.Folder, queue), []byte("jobs"), 0o640))
	must(t, os.Chown(filepath.Join(volume.Folder, queue), 2020000101, 2020000102))
	mountWhole := func() *Disk {
		t.Helper()
		disk, err := volume.Mount(target)
		must(t, err)
		var stat unix.Stat_t
		text, err := os.ReadFile(filepath.Join(target, queue))
		must(t, errors.Join(err, unix.Stat(filepath.Join(target, queue), &stat)))
		if got := fmt.Sprintf("%s %d:%d %o", text, stat.Uid, stat.Gid, stat.Mode&0o777); got != "jobs 2020000101:2020000102 640" {
			t.Fatalf("the file is %q", got)
		}
		return disk
	}

	failing := volume
	failing.Run = func(string, ...string) error { return errors.New("cut short") }
	if failing.Convert(4096, 7) == nil || volume.IsConverted() {
		t.Fatal("a conversion that failed counts as done")
	}
	must(t, volume.Convert(4096, 7))
	must(t, os.Remove(filepath.Join(volume.Folder, queue))) // as if a crash had come while the plain files were being removed
	disk := mountWhole()
	if left, _ := os.ReadDir(volume.Folder); len(left) != 1 || allocated(t, volume.image()) < volume.Room {
		t.Fatalf("the folder has %v, of %d bytes", left, allocated(t, volume.image()))
	}

	must(t, os.WriteFile(target+"/database", make([]byte, 30<<20), 0o600))
	size, err := volume.SizeWanted(disk)
	must(t, err)
	unmount(t, disk, target)
	must(t, volume.Grow(size))
	disk = mountWhole()
	if again, err := volume.SizeWanted(disk); size == 0 || again != 0 || err != nil {
		t.Fatalf("it wanted %d bytes, and after growing wants %d: %v", size, again, err)
	}
	must(t, os.Remove(target+"/database"))
	unmount(t, disk, target)

	must(t, volume.GiveBack())
	if took := allocated(t, volume.image()); took > size/2 {
		t.Errorf("a kept volume takes %d of its %d bytes", took, size)
	}
	unmount(t, mountWhole(), target)
}
