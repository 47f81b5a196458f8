package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/muster-hpc/muster/test/rig"
)

const (
	// mostGrowth is what ten times the size may cost, in time and in memory.
	mostGrowth = 12
	// noGrowth is the same for what should not read the history at all.
	noGrowth      = 2
	longestPassMS = 50
	// growthRounds is how many times each benchmark is run, at one size and then the other.
	growthRounds = 7
)

// usage is what one operation took in each round: its time, and the bytes that it allocated.
type usage struct{ seconds, bytes times }

func (u *usage) add(seconds, bytes float64) {
	u.seconds, u.bytes = append(u.seconds, seconds), append(u.bytes, bytes)
}

func (u usage) String() string {
	return fmt.Sprintf("%.2f ms, %.2f MiB (n=%d)", u.seconds.median()*1000, u.bytes.median()/(1<<20), len(u.seconds))
}

// tenfold is the usage of one operation at a size, and at ten times that.
type tenfold struct{ small, large usage }

func (b *bench) judgeGrowth(measure, smallName string, t tenfold, limit float64) {
	inTime, inMemory := t.large.seconds.median()/t.small.seconds.median(), t.large.bytes.median()/t.small.bytes.median()
	b.compare(measure, t.large.String(), smallName+": "+t.small.String(),
		fmt.Sprintf("%.2f times the time and %.2f the memory; at most %g", inTime, inMemory, limit), max(inTime, inMemory) <= limit)
}

func (b *bench) measureGrowth() {
	fleet := b.goBenchmarks("simulation", "Pass|Launch|History")
	api := b.goBenchmarks("muster", "Live|History")
	history := b.goBenchmarks("history", "History")

	for _, row := range []struct{ measure, name string }{
		{"A pass over 2,048 nodes and 16,384 jobs", "Pass/steady"},
		{"The same, with no instance decoded before", "Pass/first"},
	} {
		pass := b.sizesOf(fleet, row.name)
		b.judge(row.measure, pass.large.String(), fmt.Sprintf("Under %d ms", longestPassMS), pass.large.seconds.median()*1000 < longestPassMS)
		b.judgeGrowth("The same", "204 nodes and 1,638 jobs", pass, mostGrowth)
	}
	for _, row := range []struct {
		measure, smallName string
		results            results
		name               string
		limit              float64
	}{
		{"The pass that launches 2,048 nodes", "204 nodes", fleet, "Launch", mostGrowth},
		{"Listing all of 2,048 nodes", "204 nodes", api, "Live", mostGrowth},
		{"A pass over 100 nodes, with 10,000 ended instances", "1,000 ended", fleet, "History/pass", noGrowth},
		{"From opening the store to the end of that pass", "1,000 ended", fleet, "History/start", noGrowth},
		{"A page of 100 from ListNodes, with 10,000 ended", "1,000 ended", api, "History/nodes", noGrowth},
		{"The same from ListInstances", "1,000 ended", api, "History/launches", noGrowth},
		{"Reading the instances for DescribeInstances, with 10,000 ended a day ago", "1,000 ended", api, "History/recent", noGrowth},
		{"Finding a group's latest instance for its logs, with 10,000 ended", "1,000 ended", api, "History/latest", noGrowth},
		{"The cost of each of 20,000 jobs", "2,000 jobs", history, "History/all", mostGrowth},
		{"The same for their last day", "2,000 jobs", history, "History/day", noGrowth},
		{"The last 100 records of a log of 20,000", "2,000 records", history, "History/log", noGrowth},
	} {
		b.judgeGrowth(row.measure, row.smallName, b.sizesOf(row.results, row.name), row.limit)
	}
	b.measureStackGrowth()
}

// results has each benchmark's usage at each of its sizes, from the smallest, by its name without them.
type results map[string][]*usage

func (b *bench) sizesOf(r results, name string) tenfold {
	if len(r[name]) != 2 {
		b.Fatalf("the benchmark %s ran at %d sizes, not two", name, len(r[name]))
	}
	return tenfold{*r[name][0], *r[name][1]}
}

// benchmarkLine has a name, its sizes such as /nodes=204, the nanoseconds and the bytes.
var benchmarkLine = regexp.MustCompile(`(?m)^Benchmark([A-Za-z/]+)((?:/[a-z]+=\d+)+)\S*\s+\d+\s+([\d.]+) ns/op\s+(\d+) B/op`)

// goBenchmarks runs some of a package's, which reach what it does not export.
// Their binary is built beforehand, as this process has no network and may be another user's.
func (b *bench) goBenchmarks(pkg, names string) results {
	binary := filepath.Join(filepath.Dir(rig.Binary()), pkg+".test")
	if _, err := os.Stat(binary); err != nil {
		b.Fatalf("%v; `make bench BENCH=growth` builds it", err)
	}
	all, bySize := results{}, map[string]*usage{}
	for range growthRounds {
		output, err := exec.Command(binary, "-test.run=^$", "-test.bench=^Benchmark("+names+")$", "-test.benchmem", "-test.benchtime=150ms").CombinedOutput()
		if err != nil {
			b.Fatalf("%s: %v\n%s", binary, err, output)
		}
		for _, line := range benchmarkLine.FindAllStringSubmatch(string(output), -1) {
			name, sized := line[1], line[1]+line[2]
			if bySize[sized] == nil {
				bySize[sized] = &usage{}
				all[name] = append(all[name], bySize[sized])
			}
			bySize[sized].add(b.number(line[3])/1e9, b.number(line[4]))
		}
	}
	return all
}

func (b *bench) number(text string) float64 {
	n, err := strconv.ParseFloat(text, 64)
	b.check(err)
	return n
}
