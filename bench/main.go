// Command bench measures the built binary against real Slurm, each figure beside
// its baseline in one run, and prints a Markdown table. It exits with 1 if a target is missed.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/test/rig"
)

var samples = flag.Int("samples", 20, "how many times each short time is measured; a long one is measured a quarter as often")

// longSamples is how many times a measure of many seconds is taken.
func longSamples() int { return max(*samples/4, 1) }

type measure struct {
	name string
	take func(*bench)
	// onRequest is true of one that takes too long for every run.
	onRequest bool
}

// measures are in the order of the table.
var measures = []measure{
	{"jobs", (*bench).measureJobs, false},
	{"unkillable", (*bench).measureJobBesideUnkillableNode, false},
	{"wide", (*bench).measureWideJob, false},
	{"creation", (*bench).measureCreation, false},
	{"api", (*bench).measureAPI, false},
	{"throughput", (*bench).measureThroughput, false},
	{"lammps", (*bench).measureLAMMPS, false},
	{"recovery", (*bench).measureRecovery, false},
	{"idle", (*bench).measureIdle, false},
	{"stacks", (*bench).measureStacks, false},
	{"growth", (*bench).measureGrowth, false},
	{"scale", (*bench).measureScale, true},
	{"churn", (*bench).measureChurn, true},
}

func main() {
	rig.Prepare()
	flag.Parse()
	log.SetFlags(log.Ltime)
	var names []string
	for _, measure := range measures {
		names = append(names, measure.name)
	}
	for _, asked := range flag.Args() {
		if !slices.Contains(names, asked) {
			log.Fatalf("there is no measure %q; choose from %s", asked, strings.Join(names, ", "))
		}
	}

	fmt.Println("| Measure | Result | Baseline | Target | Met |\n|---|---|---|---|---|")
	b := &bench{}
	for _, measure := range measures {
		if slices.Contains(flag.Args(), measure.name) || flag.NArg() == 0 && !measure.onRequest {
			log.Print("Measuring: ", measure.name)
			measure.take(b)
			b.finish() // so that the next has the machine to itself
		}
	}
	for _, chart := range b.charts {
		fmt.Printf("\n%s\n", chart)
	}
	if b.missed {
		os.Exit(1)
	}
}

// bench is the rig's T, and prints the table.
type bench struct {
	cleanups       []func()
	failed, missed bool
	// charts follow the table.
	charts []fmt.Stringer
}

func (*bench) Helper()                         {}
func (*bench) Context() context.Context        { return context.Background() }
func (*bench) Logf(format string, args ...any) { log.Printf(format, args...) }
func (b *bench) Cleanup(f func())              { b.cleanups = append(b.cleanups, f) }
func (b *bench) Failed() bool                  { return b.failed }

func (b *bench) Fatalf(format string, args ...any) {
	log.Printf(format, args...)
	b.failed = true
	b.finish()
	os.Exit(1)
}

func (b *bench) check(err error) {
	if err != nil {
		b.Fatalf("%v", err)
	}
}

func (b *bench) finish() {
	for len(b.cleanups) > 0 {
		last := b.cleanups[len(b.cleanups)-1]
		b.cleanups = b.cleanups[:len(b.cleanups)-1]
		last()
	}
}

func (b *bench) report(measure, result string) { fmt.Printf("| %s | %s | | | |\n", measure, result) }

// judge prints a row with a target and no baseline.
func (b *bench) judge(measure, result, target string, met bool) {
	b.compare(measure, result, "", target, met)
}

func (b *bench) compare(measure, result, baseline, target string, met bool) {
	verdict := "yes"
	if !met {
		verdict, b.missed = "NO", true
	}
	fmt.Printf("| %s | %s | %s | %s | %s |\n", measure, result, baseline, target, verdict)
}

// atMost prints a row whose median may be a number of times its baseline's.
func (b *bench) atMost(measure string, result times, baselineName string, baseline times, limit float64) {
	ratio := result.median() / baseline.median()
	b.compare(measure, result.String(), baselineName+": "+baseline.String(), fmt.Sprintf("%.2f times; at most %g", ratio, limit), ratio <= limit)
}
