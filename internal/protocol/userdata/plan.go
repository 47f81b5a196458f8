// Package userdata reads a launch template's user data by cloud-init's rules, and turns it into a Plan.
//
// It touches nothing, so the server's notices and the node's steps come from the same reading. agent/cloudinit carries a Plan out.
package userdata

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/text"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/protocol/script"
)

// InstanceDir is where cloud-init keeps what belongs to one instance. On a node it is a link.
const InstanceDir = "/var/lib/cloud/instance"

// Plan is all that user data asks for.
type Plan struct {
	report
	Config CloudConfig
	// Tasks are in the order that they run.
	Tasks []Task
}

// Task is a command that root runs as a node boots.
type Task struct {
	Name string
	Args []string
	// Script, if there is one, is to be written to args[0].
	Script []byte
	// Late is true of a task that runs after the node has registered.
	Late bool
	// EveryBoot is true of one that runs at a reboot too.
	EveryBoot bool
}

// scriptKinds are in cloud-init's order.
var scriptKinds = [...]struct{ mediaType, label, dir string }{
	{typePerOnce, "per-once", "/var/lib/cloud/scripts/per-once/"},
	{typePerBoot, "per-boot", "/var/lib/cloud/scripts/per-boot/"},
	{typePerInstance, "per-instance", "/var/lib/cloud/scripts/per-instance/"},
	{typeScript, "script", InstanceDir + "/scripts/"},
}

// Parse reads user data. It never fails: what has a mistake in it is left out, and named in Faults.
func Parse(userData []byte) *Plan {
	p := &Plan{}
	var configs, scripts []part
	for _, part := range split(userData, &p.report) {
		switch part.mediaType {
		case typeBoothook:
			p.addBoothook(part)
		case typeConfig:
			configs = append(configs, part)
		case typeScript, typePerBoot, typePerInstance, typePerOnce:
			scripts = append(scripts, part)
		default:
			p.notice(part.start, "%s is of type %q, which has no effect here; use %s, %s or %s",
				part.name, part.mediaType, typeScript, typeConfig, typeBoothook)
		}
	}
	p.Config = readConfig(mergeParts(configs, &p.report), &p.report)
	p.addModules()
	p.addScripts(scripts)
	return p
}

// Faults returns the mistakes that keep something from running, or nil.
func (p *Plan) Faults() error { return errors.Join(p.faults...) }

// Review returns a notice for all in user data that has no effect here, or that AWS would refuse.
func Review(userData []byte) []string { return Parse(userData).sentences() }

// Texts returns the decoded body of each part, in the order given.
func Texts(userData []byte) (texts []string) {
	for _, p := range split(userData, new(report)) {
		texts = append(texts, string(p.body))
	}
	return texts
}

func (p *Plan) addBoothook(hook part) {
	first, rest := cutLine(bytes.TrimSpace(text.Decode(hook.body)))
	if strings.EqualFold(string(bytes.TrimSpace(first)), boothookMark) {
		hook.body = rest
	}
	hook.body = bytes.TrimLeft(hook.body, " \t\r\n")
	name := p.freeName(InstanceDir+"/boothooks/", hook.name)
	p.Tasks = append(p.Tasks, Task{
		Name: "boothook " + name, Args: []string{InstanceDir + "/boothooks/" + name}, Script: p.runnable(hook), EveryBoot: true,
	})
}

func (p *Plan) addModules() {
	if p.Config.bootCommands != nil {
		p.Tasks = append(p.Tasks, Task{Name: "bootcmd", Args: []string{InstanceDir + "/bootcmd"}, Script: p.Config.bootCommands, EveryBoot: true})
	}
	for _, m := range p.Config.Modules() {
		p.Tasks = append(p.Tasks, Task{Name: string(m), Args: []string{nodepath.Binary, "agent", "cloud-config", string(m)}})
	}
	if p.Config.runCommands != nil {
		p.Tasks = append(p.Tasks, Task{Name: "runcmd", Args: []string{InstanceDir + "/scripts/runcmd"}, Script: p.Config.runCommands})
	}
}

// addScripts orders them by file name, as cloud-init does, and not as they were written.
func (p *Plan) addScripts(scripts []part) {
	slices.SortStableFunc(scripts, func(a, b part) int { return cmp.Compare(a.name, b.name) })
	for _, kind := range scriptKinds {
		for _, s := range scripts {
			if s.mediaType != kind.mediaType {
				continue
			}
			name := p.freeName(kind.dir, s.name)
			if name != s.name {
				p.notice(s.start, "two scripts are named %s, and AWS would run only one; give each its own filename", s.name)
			}
			p.Tasks = append(p.Tasks, Task{
				Name: kind.label + " " + name, Args: []string{kind.dir + name}, Script: p.runnable(s),
				Late: true, EveryBoot: kind.mediaType == typePerBoot,
			})
		}
	}
}

func (p *Plan) freeName(dir, name string) string {
	free := name
	for n := 2; slices.ContainsFunc(p.Tasks, func(t Task) bool { return t.Args[0] == dir+free }); n++ {
		free = fmt.Sprintf("%s.%d", name, n)
	}
	return free
}

func (p *Plan) runnable(s part) []byte {
	runnable, defects := script.Normalise(s.body)
	if len(defects) > 0 {
		p.notice(s.at, "the script %s %s; it runs here, but AWS may not run it", s.name, strings.Join(defects, " and "))
	}
	return runnable
}
