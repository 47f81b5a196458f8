package supervisor

import (
	"errors"
	"log/slog"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/provider/local/loopdisk"
)

// meter lets each sparse disk take no more than the host can spare. Several may each take
// that between two looks, which the host's margin is for. It reports whether the margin is near.
func (d *disks) meter() (isTight bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.byInstance) == 0 {
		return false
	}
	spare, margin, err := disk.Spare(d.dir.disks())
	if err != nil {
		return false
	}
	usages := map[*mountedDisk]loopdisk.Usage{}
	for _, own := range d.byInstance {
		for _, mounted := range own {
			if usage, err := mounted.Usage(); err == nil && mounted.name != "" {
				usages[mounted], spare = usage, spare-usage.Unwritten
			}
		}
	}
	for mounted, usage := range usages {
		room := loopdisk.RootReserveBytes + max(spare, 0)
		if !mounted.takeRoomAhead(usage) { // The host is full, so even root may have only what was taken before.
			room = max(0, mounted.roomTakenAt.Used+loopdisk.AheadBytes-usage.Used)
		}
		withheld := max(0, usage.Size-usage.Used-room)
		withheld = (withheld + 1<<20 - 1) &^ (1<<20 - 1) // in whole MiB, so that a quiet host changes nothing
		if withheld != mounted.withheld && mounted.Withhold(withheld) == nil {
			mounted.withheld = withheld
		}
		// What a disk has accepted must reach the host before a writer in /home takes the margin too.
		if usage.Unwritten > 0 && spare < 2*margin {
			mounted.BeginFlush()
		}
	}
	return spare < 8*margin
}

// takeRoomAhead reports false if the host has none.
func (m *mountedDisk) takeRoomAhead(now loopdisk.Usage) bool {
	if now.Used == m.roomTakenAt.Used && now.OnHost == m.roomTakenAt.OnHost {
		return true
	}
	err := m.TakeRoomAhead()
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		m.metFullHost = true
		return false
	}
	if err != nil {
		slog.Warn("a disk has no room ahead", "error", err)
	}
	m.roomTakenAt = now
	return true
}

// hasDamage reports whether one of an instance's own disks has lost its records.
func (d *disks) hasDamage(id string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.byInstance[id], func(m *mountedDisk) bool { return m.metFullHost && m.IsDamaged() })
}
