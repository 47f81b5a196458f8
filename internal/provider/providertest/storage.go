package providertest

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
)

// wantStorage also measures each entry.
func (s clusterSuite) wantStorage(want ...string) {
	s.Helper()
	all, err := s.Provider.ListStorage(s.Context())
	s.must(err)
	var got []string
	for _, stored := range all {
		_, err := s.Provider.Measure(s.Context(), stored)
		s.must(err)
		got = append(got, strings.TrimPrefix(stored.Pool+"/"+stored.Share+stored.Volume, "/"))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		s.Fatalf("the storage is %q, want %q", got, want)
	}
}

func (s clusterSuite) renameStorage() {
	const pool = "pool-1"
	ctx, kept := s.Context(), provider.KeptName("fs-1")
	spec := s.spec("i-1", "a")
	spec.Mounts = []provider.Mount{{Volume: "home", Path: "/home"}, {Volume: "other", Path: "/other"}}
	s.launch(spec)
	s.wantStorage("home", "other")
	s.terminate(spec.ID)

	s.must(s.Provider.RenameStorage(ctx, provider.Storage{Volume: "home"}, pool, "fs-1"))
	s.must(s.Provider.EnsureShare(ctx, provider.Share{Pool: pool, Name: "fs-1"}))
	s.wantStorage("other", pool+"/fs-1")
	for range 2 {
		s.must(s.Provider.RenameStorage(ctx, provider.Storage{Pool: pool, Share: "fs-1"}, pool, kept))
	}
	s.wantStorage("other", pool+"/"+kept)

	s.must(s.Provider.RenameStorage(ctx, provider.Storage{Volume: "other"}, pool, "fs-2"))
	s.refused("taking another share's name", s.Provider.RenameStorage(ctx, provider.Storage{Pool: pool, Share: kept}, pool, "fs-2"))
	s.wantStorage(pool+"/"+kept, pool+"/fs-2")
	s.must(s.Provider.DeleteShare(ctx, pool, kept))
	s.wantStorage(pool + "/fs-2")
}

func (s clusterSuite) describesShares() {
	if _, has := s.Provider.(provider.LateShares); !s.Provider.Capabilities().LiveShares && !has {
		s.Error("LiveShares is false, but the provider has no LateShares")
	}
}

func (s clusterSuite) deleteVolume() {
	s.must(s.Provider.DeleteVolume(s.Context(), "home"))
	for _, spec := range []provider.Spec{s.spec("i-1", "a"), s.spec("i-2", "b")} {
		spec.Mounts = []provider.Mount{{Volume: "home", Path: "/home"}}
		s.launch(spec)
	}
	for _, id := range []string{"i-1", "i-2"} {
		s.refused("deleting an attached volume", s.Provider.DeleteVolume(s.Context(), "home"))
		s.terminate(id)
	}
	for range 2 {
		s.must(s.Provider.DeleteVolume(s.Context(), "home"))
	}
}

func (s clusterSuite) shares() {
	share := provider.Share{Pool: "pool-1", Name: "fs-1", Label: []byte("first")}
	s.must(s.Provider.DeleteShare(s.Context(), share.Pool, share.Name))
	s.refused("a share with no name", s.Provider.EnsureShare(s.Context(), provider.Share{Pool: share.Pool}))
	spec := s.spec("i-1", "a")
	spec.Mounts = []provider.Mount{{Pool: share.Pool, Path: nodepath.Pool}}
	instance := s.launch(spec) // before the pool has any share
	for range 2 {
		s.must(s.Provider.EnsureShare(s.Context(), share))
	}
	for range 2 {
		s.must(s.Provider.DeleteShare(s.Context(), share.Pool, share.Name))
	}
	s.wantRunning(instance)
}
