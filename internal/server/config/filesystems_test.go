package config

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/provider"
)

func TestFileSystemsAreReadOnlyAndMappedUnlessSaid(t *testing.T) {
	config, err := parse("fileSystems:\n- {id: fs-1, path: /srv/a/}\n- {id: fs-2, path: /srv/b, writable: true, mapOwners: false}\n")
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []provider.HostDir{{Path: "/srv/a", MapOwners: true}, {Path: "/srv/b", Writable: true}} {
		if got := config.FileSystems[i].HostDir(); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestBadFileSystemsAreNamed(t *testing.T) {
	for entry, want := range map[string]string{
		"{id: ../home, path: /b}": ":3: fileSystems[1].id: must be an id",
		"{id: fs-1, path: /b}":    ":3: fileSystems[1].id: fs-1 is given twice",
		"{id: fs-2, path: ~/b}":   ":3: fileSystems[1].path: must be an absolute path",
	} {
		if _, err := parse("fileSystems:\n- {id: fs-1, path: /a}\n- " + entry + "\n"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}
