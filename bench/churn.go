package main

import (
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/test/rig"
)

var churnTime = flag.Duration("churn", 30*time.Minute, "how long the measure \"churn\" lasts")

const (
	churnNodes = 4
	// churnSlack is how far the last third's median may be above the middle third's.
	churnSlack = 1.1
)

// measureChurn starts and ends nodes without a pause, and weighs the server each time they have all gone.
func (b *bench) measureChurn() {
	c := rig.Start(b, "boot: {evidenceMiB: 1}").Elastic("churn", 0, churnNodes, rig.IdleFor(1))
	supervisor := c.Processes()[0].PID
	resident := func(pid int) float64 { rss, _ := rig.Memory(pid); return rss }
	gauges := []struct {
		name     string
		read     func() float64
		readings times
	}{
		{name: "server's MiB RSS", read: func() float64 { return resident(c.ServerPID()) }},
		{name: "server's goroutines", read: func() float64 { return b.metric(c.Muster, "go_goroutines") }},
		{name: "server's descriptors", read: func() float64 { return descriptors(c.ServerPID()) }},
		{name: "supervisor's MiB RSS", read: func() float64 { return resident(supervisor) }},
		{name: "supervisor's descriptors", read: func() float64 { return descriptors(supervisor) }},
		{name: "provider's MiB on disk", read: func() float64 { return diskMiB(c.Home + "/local") }},
		{name: "whole state folder's MiB on disk", read: func() float64 { return diskMiB(c.Home) }},
	}
	rounds := 0
	for began := time.Now(); time.Since(began) < *churnTime || rounds < 3; rounds++ {
		c.Sh(fmt.Sprintf("srun -Q -N %d true", churnNodes))
		c.UntilRunning()
		line := fmt.Sprint("round ", rounds)
		for i := range gauges {
			gauges[i].readings = append(gauges[i].readings, gauges[i].read())
			line += fmt.Sprintf(" %.1f", gauges[i].readings[rounds])
		}
		if rounds%20 == 0 {
			log.Print(line)
		}
	}
	for _, gauge := range gauges { // the first third fills caches
		middle, last := gauge.readings[rounds/3:2*rounds/3].median(), gauge.readings[2*rounds/3:].median()
		b.compare(fmt.Sprintf("%d nodes come and go in %.0f minutes: the %s", rounds*churnNodes, churnTime.Minutes(), gauge.name),
			fmt.Sprintf("%.1f in the last third", last), fmt.Sprintf("%.1f in the middle third", middle), "Within 10%", last <= churnSlack*middle)
	}
}

func descriptors(pid int) float64 {
	open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)) // a process that has gone has none
	return float64(len(open))
}

// diskMiB leaves out the copy of the binary, whose size would hide all else.
func diskMiB(dir string) (total float64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == "muster" { // files come and go
			return nil
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			total += float64(info.Size()) / (1 << 20)
		}
		return nil
	})
	return total
}
