package chaos

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// faultInterval is the least time from one fault to the next. Those that last longer overlap.
const faultInterval = 1500 * time.Millisecond

// kind is a kind of fault. Inject returns what it hit, or why it could not.
type kind struct {
	name string
	// share is how many there are in a run of 200.
	share  int
	inject func(*havoc, fault) (string, error)
}

var kinds = []kind{
	{"server: SIGKILL", 26, (*havoc).killServer},
	{"controller: instance fails", 8, (*havoc).failController},
	{"controller: slurmctld killed", 12, (*havoc).killSlurmctld},
	{"controller: slurmdbd or MariaDB killed", 8, (*havoc).killAccounting},
	{"node: fails", 28, onNode((*havoc).failNode)},
	{"node: first process killed", 16, onNode((*havoc).killNode)},
	{"node: slurmd killed", 20, onNode((*havoc).killSlurmd)},
	{"node: Spot interruption", 26, onNode((*havoc).interruptNode)},
	{"capacity: shortage", 22, (*havoc).takeCapacity},
	{"network: node cut off", 18, onNode((*havoc).cutOffNode)},
	{"network: controller cut off", 7, (*havoc).cutOffController},
	{"network: controller cut from server", 9, (*havoc).cutControllerFromServer},
}

// fault has its own random numbers, so that a retry of one changes no other.
type fault struct {
	kind
	random *rand.Rand
}

// seconds returns a whole number of seconds from least to most.
func (f fault) seconds(least, most int) time.Duration {
	return time.Duration(least+f.random.IntN(most-least+1)) * time.Second
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// planFaults takes one of each kind, and then whichever is furthest below its share.
func planFaults(random *rand.Rand, count int) (faults []fault) {
	taken := map[string]int{}
	for range count {
		next := slices.MinFunc(kinds, func(a, b kind) int { return taken[a.name]*b.share - taken[b.name]*a.share })
		taken[next.name]++
		faults = append(faults, fault{next, rand.New(rand.NewPCG(random.Uint64(), 0))})
	}
	random.Shuffle(count, func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

type havoc struct {
	*site
	work   *workload
	faults []fault

	injected   map[string]int
	busy, idle int
	losses     []loss
	// restarting is the server's restart, while one is due.
	restarting sync.WaitGroup
	calmAt     time.Time
}

// loss is the end of a node's instance, or the time from its notice to its end.
type loss struct {
	node        string
	from, until time.Time
}

func (h *havoc) loses(node host, notice time.Duration) {
	h.losses = append(h.losses, loss{node.name, time.Now(), time.Now().Add(notice + time.Second)})
}

// tookAway reports whether one of some nodes was lost, or had notice, at any time in a span.
func (h *havoc) tookAway(nodes []string, from, until time.Time) bool {
	return slices.ContainsFunc(h.losses, func(l loss) bool {
		return slices.Contains(nodes, l.node) && l.from.Before(until) && l.until.After(from)
	})
}

func newHavoc(s *site, work *workload, faults []fault) *havoc {
	return &havoc{site: s, work: work, faults: faults, injected: map[string]int{}}
}

// run calls tick before each fault, and returns once the last one's cause has passed.
func (h *havoc) run(tick func(number int)) {
	defer h.restarting.Wait()
	for i, f := range h.faults {
		tick(i + 1)
		<-time.After(faultInterval)
		h.until(fmt.Sprintf("fault %d (%s) to find its target", i+1, f.name), func() string {
			target, err := f.inject(h, f)
			if err != nil {
				return err.Error()
			}
			h.injected[f.name]++
			h.note("fault %d: %s: %s", i+1, f.name, target)
			return ""
		})
		if (i+1)%20 == 0 {
			h.t.Logf("%d of %d faults after %s", i+1, len(h.faults), h.elapsed())
		}
	}
	<-time.After(time.Until(h.calmAt))
}

// lasts notes that a fault goes on for a time, and returns that.
func (h *havoc) lasts(d time.Duration) time.Duration {
	if end := time.Now().Add(d); end.After(h.calmAt) {
		h.calmAt = end
	}
	return d
}

func (h *havoc) report() string {
	text := "Faults injected:"
	for _, name := range slices.Sorted(maps.Keys(h.injected)) {
		text += fmt.Sprintf("\n%4d  %s", h.injected[name], name)
	}
	return text + fmt.Sprintf("\nOf the nodes that were hit, %d were busy and %d idle.", h.busy, h.idle)
}

// inject runs muster inject, once there is a server.
func (h *havoc) inject(args ...string) (string, error) {
	h.restarting.Wait()
	result := h.Try("", append([]string{"inject", h.Name}, args...)...)
	if result.Code != 0 {
		return "", fmt.Errorf("muster inject %q: %s", args, result.Stderr)
	}
	return result.Stdout, nil
}

func (h *havoc) killServer(f fault) (string, error) {
	h.restarting.Wait()
	h.Kill()
	away := f.seconds(0, 4)
	h.restarting.Go(func() {
		<-time.After(away)
		h.Run("up")
		h.note("the server is back")
	})
	return "away for " + away.String(), nil
}

func (h *havoc) takeCapacity(f fault) (string, error) {
	scope := pick(f.random, [][]string{
		nil, nil, {"--room", strconv.Itoa(1 + f.random.IntN(6))}, {"--subnet", pick(f.random, subnets)}, {"--instance-type", pick(f.random, instanceTypes)},
	})
	h.restarting.Wait()
	return h.inject(append([]string{"no-capacity", pick(f.random, firstGroups[:2]).name, "--for", h.lasts(f.seconds(2, 12)).String()}, scope...)...)
}

// host is a live instance, by the id of its first process.
type host struct {
	name string
	pid  int
}

func (h *havoc) controller() (host, error) {
	for _, pid := range h.Agents()[controller] {
		return host{controller, pid}, nil
	}
	return host{}, fmt.Errorf("there is no %s", controller)
}

// killController ends the controller, or its daemon, once Slurm has saved the jobs that it has acknowledged.
func (h *havoc) killController(f fault, kill func(host) (string, error)) (target string, err error) {
	h.work.onceSaved(f.seconds(0, 4), func() {
		var found host
		if found, err = h.controller(); err == nil {
			h.keepLog(found.name, found.pid)
			target, err = kill(found)
		}
	})
	return target, err
}

func (h *havoc) failController(f fault) (string, error) {
	return h.killController(f, func(host) (string, error) { return h.inject("node-failure", controller) })
}

func (h *havoc) killSlurmctld(f fault) (string, error) {
	return h.killController(f, func(on host) (string, error) { return h.killDaemon(on, "slurmctld") })
}

func (h *havoc) killAccounting(f fault) (string, error) {
	on, err := h.controller()
	if err != nil {
		return "", err
	}
	return h.killDaemon(on, pick(f.random, []string{"slurmdbd", "mariadbd"}))
}

// killDaemon kills a program that an instance's first process has started.
func (h *havoc) killDaemon(on host, program string) (string, error) {
	for _, p := range h.Processes() {
		if name := p.Args[0][strings.LastIndexByte(p.Args[0], '/')+1:]; p.Parent == on.pid && strings.TrimSuffix(name, "-wlm") == program {
			return fmt.Sprintf("%s on %s", program, on.name), syscall.Kill(p.PID, syscall.SIGKILL)
		}
	}
	return "", fmt.Errorf("no %s runs on %s", program, on.name)
}

func (h *havoc) failNode(_ fault, node host) (string, error) {
	h.restarting.Wait()
	h.loses(node, 0)
	return h.inject("node-failure", node.name)
}

func (h *havoc) killNode(_ fault, node host) (string, error) {
	h.loses(node, 0)
	return node.name, syscall.Kill(node.pid, syscall.SIGKILL)
}

func (h *havoc) killSlurmd(_ fault, node host) (string, error) { return h.killDaemon(node, "slurmd") }

func (h *havoc) interruptNode(f fault, node host) (string, error) {
	h.restarting.Wait()
	notice := h.lasts(f.seconds(0, 8))
	h.loses(node, notice)
	return h.inject("spot-interruption", node.name, "--notice", notice.String())
}

// onNode aims a fault at busy and idle nodes by turns. While there is none of
// the sort that is due it takes the other, and makes up for that later.
func onNode(inject func(*havoc, fault, host) (string, error)) func(*havoc, fault) (string, error) {
	return func(h *havoc, f fault) (string, error) {
		busy, idle := h.nodesByUse()
		candidates, count, use := idle, &h.idle, "idle"
		if len(busy) > 0 && (h.busy <= h.idle || len(idle) == 0) {
			candidates, count, use = busy, &h.busy, "busy"
		}
		if len(candidates) == 0 {
			return "", errors.New("no node is up")
		}
		node := pick(f.random, candidates)
		h.keepLog(node.name, node.pid)
		target, err := inject(h, f, node)
		if err == nil {
			*count++
		}
		return use + ": " + target, err
	}
}

// nodesByUse asks the host, since Slurm and the server may both be away. A node is busy if it runs a job's step.
func (h *havoc) nodesByUse() (busy, idle []host) {
	parents, hasJob := map[int]int{}, map[int]bool{}
	for _, p := range h.Processes() { // parents come first
		if parents[p.PID] = p.Parent; isStep(p) {
			for pid := p.PID; pid != 0; pid = parents[pid] {
				hasJob[pid] = true
			}
		}
	}
	agents := h.Agents()
	for _, name := range slices.Sorted(maps.Keys(agents)) {
		switch node := (host{name, agents[name][0]}); {
		case !strings.Contains(name, "-"): // not a node, or not yet named
		case hasJob[node.pid]:
			busy = append(busy, node)
		default:
			idle = append(idle, node)
		}
	}
	return busy, idle
}
