package server

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
)

const diskEvery = time.Second

// addDiskWatch looks once before the clusters are, so that none launches on a disk that is full already.
func (s *server) addDiskWatch(context.Context) error {
	s.lookAtDisk()
	s.background = append(s.background, func(ctx context.Context) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(diskEvery):
				s.lookAtDisk()
			}
		}
	})
	return nil
}

// withUrgentDeletions lets a request that deletes one thing use the store's reserve, so that room can be made
// on a full disk. A stack's deletion is left out, as it is a long series of writes that could stop half way.
func withUrgentDeletions(apis http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
		deletesObjects := r.Method == http.MethodDelete || r.URL.Query().Has("delete")
		if deletesObjects || slices.Contains(urgentOperations, operation) {
			r = r.WithContext(store.Urgent(r.Context()))
		}
		apis.ServeHTTP(w, r)
	})
}

var urgentOperations = []string{"DeleteCluster", "DeleteComputeNodeGroup", "DeleteQueue", "RemoveStorage"}

func (s *server) lookAtDisk() {
	// The instances' disks may have been given a file system of their own.
	dirs := []string{string(s.home), s.home.ProviderDir()}
	full := slices.IndexFunc(dirs, disk.IsFull)
	if full < 0 {
		s.problems.Clear("", fleet.CodeDiskFull)
		_ = s.db.FillReserve() // the next look tries again
		return
	}
	isNew := s.problems.Raise(problem.Problem{
		Code: fleet.CodeDiskFull, Severity: problem.Critical,
		Cause: fmt.Sprintf("The disk of %s is full. No node is launched, and submitting a job or creating anything may fail. Nodes are still ended.", dirs[full]),
		Fix:   "Free some room, and all goes on by itself. `muster storage list` shows what holds it, and `muster replace CLUSTER NODE --now` frees what a job wrote to a node's own disk.",
	})
	if isNew {
		s.Log.Warn("the disk is full", "path", dirs[full])
	}
}
