package supervisor

import (
	"maps"
	"slices"
	"time"
)

// An instance whose image is deleted, or whose disk is damaged, runs on without some of its files. As a node it
// would fail every job that it is given, and as a controller it would give them,
// so it is ended at once, also while no server runs.

const (
	brokenCheckInterval = 250 * time.Millisecond
	lostImageOutput     = "the files of its image were deleted from the image cache"
	damagedDiskOutput   = "its disk was damaged while the host's was full"
)

func (s *supervisor) watchForBroken() {
	for range time.Tick(brokenCheckInterval) {
		s.killBroken()
	}
}

func (s *supervisor) killBroken() {
	s.mu.Lock()
	instances := slices.Collect(maps.Values(s.instances))
	s.mu.Unlock()
	for _, inst := range instances {
		cause := s.whyBroken(inst)
		if cause == "" {
			continue
		}
		s.mu.Lock()
		if inst.pid != 0 && inst.killedBecause == "" {
			inst.killedBecause = cause
			s.containers.kill(inst.pid)
		}
		s.mu.Unlock()
	}
}

// whyBroken returns nothing for a sound instance.
func (s *supervisor) whyBroken(inst *instance) string {
	s.mu.Lock()
	layers := inst.layers
	s.mu.Unlock()
	// The lock is not held here, so that a disk that hangs holds up no request.
	switch {
	case slices.ContainsFunc(layers, layer.isDeleted):
		return lostImageOutput
	case s.containers.hasDamagedDisk(inst.id):
		return damagedDiskOutput
	}
	return ""
}
