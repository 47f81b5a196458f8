package supervisor

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// ruleset is the scripts that make up the router's firewall: the one that replaces it, and then those that add to it.
type ruleset []string

func rulesetOf(topology Topology) ruleset {
	rules := ruleset{topology.Rules}
	for _, network := range topology.Networks {
		rules = append(rules, network.Rules)
	}
	return rules
}

// after returns the script that turns an older ruleset into this one. It only adds where
// it can, as the kernel takes several times as long over a change that drops a rule.
func (rules ruleset) after(old ruleset) string {
	added := slices.DeleteFunc(slices.Clone(rules), func(script string) bool { return slices.Contains(old, script) })
	if len(old)+len(added) != len(rules) {
		added = rules
	}
	return strings.Join(added, "")
}

func (r *router) setRules(topology Topology) error {
	rules := rulesetOf(topology)
	script := rules.after(r.rules)
	if script == "" {
		return nil
	}
	r.rules = nil // If nft fails, the next call replaces the whole firewall.
	if err := r.runNft(script); err != nil {
		return err
	}
	r.rules = rules
	return nil
}

func (r *router) runNft(script string) error {
	nft, err := LookPath("nft")
	if err != nil {
		return err
	}
	path := r.dir.Join("hub.nft")
	if err := os.WriteFile(path, []byte(script), 0o600); err != nil {
		return err
	}
	output, pipe, err := captureOutput(os.DevNull)
	if err != nil {
		return err
	}
	cmd := exec.Command(nft, "--file", path)
	cmd.Stderr = pipe
	err = runCommand(r.reaper, cmd)
	discard(pipe)
	if err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(output.finish()))
	}
	return nil
}
