package muster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

// dataImpacts says what a change means for the data that its resource holds, if it holds any.
func (a api) dataImpacts(ctx context.Context, c client.Change, snapshots []*cluster.Snapshot) []client.DataImpact {
	verb := "is"
	if c.Action == client.ActionMayReplace {
		verb = "may be"
	}
	say := func(lost bool, format string, args ...any) []client.DataImpact {
		return []client.DataImpact{{Name: c.Name, Lost: lost, Message: fmt.Sprintf(format, args...)}}
	}
	sayKept := func(what string) []client.DataImpact {
		message := fmt.Sprintf("%s %s deleted. `muster storage restore` can bring it back for %d days; then it is erased.",
			what, verb, client.KeptDays)
		return []client.DataImpact{{Name: c.Name, Lost: true, KeptDays: client.KeptDays, Message: message}}
	}
	switch {
	case c.ID == "":
		return nil
	case c.Retained && c.Action != client.ActionUpdate:
		return say(false, "%s is kept, outside the stack, as the template asks.", c.ID)
	case !removes(c):
		return nil
	}
	switch c.Type {
	case "AWS::EFS::FileSystem", "AWS::FSx::FileSystem":
		return sayKept("The file system " + c.ID)
	case "AWS::SecretsManager::Secret":
		return say(true, "The secret's value %s erased.", verb)
	case "AWS::EC2::KeyPair":
		return say(true, "The key pair %s %s erased, with any private key that Muster made for it.", c.ID, verb)
	case "AWS::S3::Bucket":
		return say(false, "The bucket %s can be deleted only if it is empty.", c.ID)
	case "AWS::PCS::Cluster":
		impacts := say(false, "The cluster's own /home stays on disk until `muster storage rm`; its nodes' logs go.")
		at := slices.IndexFunc(snapshots, func(s *cluster.Snapshot) bool { return s.Cluster.ARN() == c.ID })
		if at >= 0 && a.hasAccounting(ctx, snapshots[at]) {
			impacts = append(impacts, sayKept("The accounting database of "+snapshots[at].Cluster.Name)...)
		}
		return impacts
	}
	return nil
}

// hasAccounting also finds the database of a cluster that has switched accounting off, if its controller answers.
func (a api) hasAccounting(ctx context.Context, snapshot *cluster.Snapshot) bool {
	if snapshot.Cluster.Spec.Accounting == cluster.ModeStandard {
		return true
	}
	controller := snapshot.RunningController()
	if controller == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	has, _ := slurm.HasAnyDatabase(ctx, a.Agents.Machine(controller.ID)) // the deletion asks again, and keeps it if in doubt
	return has
}
