package local_test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local"
)

func TestSharesReachRunningInstances(t *testing.T) {
	in := install(t, local.EgressNone)
	in.network("one", "a", "b")
	start := func(hostname, pool string) guest {
		spec := guestSpec("one", hostname)
		spec.Mounts = []provider.Mount{{Pool: pool, Path: nodepath.Pool}}
		return in.start(spec)
	}
	const file, label = nodepath.Pool + "/fs-1/files/file", nodepath.Pool + "/fs-1/label"
	a, other := start("a", "east"), start("b", "west")
	a.want("0 700", "stat", nodepath.Storage)
	must(t, in.EnsureShare(t.Context(), provider.Share{Pool: "east", Name: "fs-1", Label: []byte("first")}))
	a.do("write", file, "kept")
	must(t, in.EnsureShare(t.Context(), provider.Share{Pool: "east", Name: "fs-1", Label: []byte("second")}))
	a.want("kept", "read", file)
	a.want("second", "read", label)
	a.wantError("permission denied", "write", label, "mine")
	a.wantError("permission denied", "mkdir", nodepath.Pool+"/fs-2")
	other.wantError(missing, "read", file)

	kept := provider.KeptName("fs-1")
	must(t, in.RenameStorage(t.Context(), provider.Storage{Pool: "east", Share: "fs-1"}, "east", kept))
	a.wantError(missing, "read", file)
	a.wantError("permission denied", "read", nodepath.Pool+"/.kept/"+kept+"/files/file")
	must(t, in.RenameStorage(t.Context(), provider.Storage{Pool: "east", Share: kept}, "east", "fs-1"))
	a.want("kept", "read", file)

	must(t, in.DeleteShare(t.Context(), "east", "fs-1"))
	a.wantError(missing, "read", file)
	wantError(t, in.DeleteShare(t.Context(), "..", "volumes"), "pool name")
}

func TestOpenErasesWhatADeletionLeft(t *testing.T) {
	in := install(t, local.EgressNone)
	must(t, in.Close())
	left := in.options.Dir + "/pools/east/.deleted/share"
	must(t, os.MkdirAll(left+"/files", 0o755))
	in.reopen()
	remains := errors.New("the deleted share remains")
	must(t, retry.While(t.Context(), remains, time.Minute, func() error {
		if _, err := os.Stat(left); err == nil {
			return remains
		}
		return nil
	}))
}

func TestHostDirThatCannotBeAttached(t *testing.T) {
	wantError(t, local.CheckHostDir(provider.HostDir{Path: t.TempDir() + "/missing"}), "make the directory")
	// Like NFS, procfs has no id-mapped mounts.
	wantError(t, local.CheckHostDir(provider.HostDir{Path: "/proc/sys", MapOwners: true}), "mapOwners: false")
	must(t, local.CheckHostDir(provider.HostDir{Path: "/proc/sys"}))
}
