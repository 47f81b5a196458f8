package userdata

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/agent/script"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

// plan is all that user data asks for. Making one touches nothing, so the
// server's notices and the node's steps come from the same reading.
type plan struct {
	report
	config cloudConfig
	// tasks are in the order that they run.
	tasks []task
}

// task is a Step of some boots.
type task struct {
	name string
	args []string
	// script, if there is one, is to be written to args[0].
	script          []byte
	late, everyBoot bool
}

// scriptKinds are in cloud-init's order.
var scriptKinds = [...]struct{ mediaType, label, dir string }{
	{typePerOnce, "per-once", "/var/lib/cloud/scripts/per-once/"},
	{typePerBoot, "per-boot", "/var/lib/cloud/scripts/per-boot/"},
	{typePerInstance, "per-instance", "/var/lib/cloud/scripts/per-instance/"},
	{typeScript, "script", instanceDir + "/scripts/"},
}

func newPlan(userData []byte) *plan {
	p := &plan{}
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
			p.notice(part.start, "%s is of type %q, which has no effect here; use %s, %s or %s", part.name, part.mediaType, typeScript, typeConfig, typeBoothook)
		}
	}
	p.config = readConfig(mergeParts(configs, &p.report), &p.report)
	p.addModules()
	p.addScripts(scripts)
	return p
}

func (p *plan) addBoothook(hook part) {
	text, _ := withoutMark(hook.body)
	if line, rest := cutLine(bytes.TrimSpace(text)); strings.EqualFold(string(bytes.TrimSpace(line)), boothookMark) {
		hook.body = rest
	}
	hook.body = bytes.TrimLeft(hook.body, " \t\r\n")
	name := p.freeName(instanceDir+"/boothooks/", hook.name)
	p.tasks = append(p.tasks, task{
		name: "boothook " + name, args: []string{instanceDir + "/boothooks/" + name}, script: p.runnable(hook), everyBoot: true,
	})
}

func (p *plan) addModules() {
	if p.config.bootCommands != nil {
		p.tasks = append(p.tasks, task{name: "bootcmd", args: []string{instanceDir + "/bootcmd"}, script: p.config.bootCommands, everyBoot: true})
	}
	for _, m := range p.config.modules() {
		p.tasks = append(p.tasks, task{name: m.name, args: []string{nodepath.Binary, "agent", "cloud-config", m.name}})
	}
	if p.config.runCommands != nil {
		p.tasks = append(p.tasks, task{name: "runcmd", args: []string{instanceDir + "/scripts/runcmd"}, script: p.config.runCommands})
	}
}

// addScripts orders them by file name, as cloud-init does, and not as they were written.
func (p *plan) addScripts(scripts []part) {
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
			p.tasks = append(p.tasks, task{
				name: kind.label + " " + name, args: []string{kind.dir + name}, script: p.runnable(s),
				late: true, everyBoot: kind.mediaType == typePerBoot,
			})
		}
	}
}

func (p *plan) freeName(dir, name string) string {
	free := name
	for n := 2; slices.ContainsFunc(p.tasks, func(t task) bool { return t.args[0] == dir+free }); n++ {
		free = fmt.Sprintf("%s.%d", name, n)
	}
	return free
}

func (p *plan) runnable(s part) []byte {
	text, defects := script.Normalise(s.body)
	if len(defects) > 0 {
		p.notice(s.at, "the script %s %s; it runs here, but AWS may not run it", s.name, strings.Join(defects, " and "))
	}
	return text
}
